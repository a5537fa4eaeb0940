// The whole public API, apart from `ort.hpp`, which serves adapters.
#pragma once

#include "ferrule/compile.hpp"
#include "ferrule/data_type.hpp"
#include "ferrule/device.hpp"
#include "ferrule/error.hpp"
#include "ferrule/extend/provider.hpp"
#include "ferrule/memory.hpp"
#include "ferrule/model_info.hpp"
#include "ferrule/options.hpp"
#include "ferrule/registry.hpp"
#include "ferrule/report.hpp"
#include "ferrule/session.hpp"
#include "ferrule/shape.hpp"
#include "ferrule/tensor.hpp"
#include "ferrule/text.hpp"
#include "ferrule/value.hpp"
#include "ferrule/version.hpp"
