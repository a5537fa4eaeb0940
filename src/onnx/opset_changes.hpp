// What each version of the standard's opsets changed. Operators are listed with spaces between them, and
// those of ai.onnx.ml under that domain's versions.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace ferrule::detail {

struct OpsetChange {
  std::int64_t version;
  std::string_view operators;
};

/// A node of this version or a later one may have no form in an earlier one: the operator is new, or takes
/// what it did not, such as the negative axes of opset 11.
inline constexpr OpsetChange kExtended[] = {
    {3, "TreeEnsembleClassifier TreeEnsembleRegressor"},
    {4, "LabelEncoder"},
    {5, "TreeEnsemble"},
    {7, "Acos Asin Atan Cos Multinomial Sin Tan"},
    {8, "Expand Max MaxPool Mean Min Scan Sum"},
    {9,
     "Acosh Asinh Atanh Cast Compress ConstantOfShape Cosh Erf EyeLike Flatten IsNaN MaxUnpool "
     "MeanVarianceNormalization NonZero OneHot Scatter Shrink Sign Sinh TfIdfVectorizer Where"},
    {10,
     "ConvInteger DequantizeLinear IsInf MatMulInteger Mod NonMaxSuppression QLinearConv QLinearMatMul "
     "QuantizeLinear Resize ReverseSequence RoiAlign StringNormalizer ThresholdedRelu"},
    {11,
     "ArgMax ArgMin BitShift Compress Concat ConcatFromSequence CumSum DepthToSpace Det "
     "DynamicQuantizeLinear Equal Flatten Gather GatherElements GatherND Gemm Hardmax If LogSoftmax Loop "
     "OneHot Range ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin "
     "ReduceProd ReduceSum ReduceSumSquare Round Scan ScatterElements ScatterND SequenceAt "
     "SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SequenceLength Slice Softmax Split "
     "SplitToSequence Squeeze TopK Unique Unsqueeze"},
    {12, "Celu Einsum GreaterOrEqual LessOrEqual NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss"},
    {13, "DequantizeLinear If Loop QuantizeLinear Resize"},
    {14, "HardSwish Trilu"},
    {15, "Bernoulli CastLike Optional OptionalGetElement OptionalHasElement"},
    {16, "GridSample ScatterElements ScatterND"},
    {17, "BlackmanWindow DFT HammingWindow HannWindow LayerNormalization MelWeightMatrix STFT SequenceMap"},
    {18,
     "BitwiseAnd BitwiseNot BitwiseOr BitwiseXor CenterCropPad Col2Im GroupNormalization Mish "
     "OptionalGetElement OptionalHasElement Pad Resize"},
    {19, "DeformConv Pad Resize"},
    {20, "AffineGrid Gelu ImageDecoder RegexFullMatch StringConcat StringSplit"},
    {23, "Attention RMSNormalization RotaryEmbedding"},
    {24, "Swish TensorScatter"},
    {26, "BitCast CumProd"},
    {27, "CausalConvWithState LinearAttention"},
    {28, "BitShift Mod SwiGLU"},
    {29, "DequantizePacked Expm1 GeGLU Gemm GroupedMatMul LinearAttention Log1p LogCumSumExp Pack Unpack"},
};

/// The operator means something else from this version on, or is gone.
inline constexpr OpsetChange kRedefined[] = {
    {2, "GlobalLpPool LabelEncoder LpPool Pad Split"},
    {3, "GRU"},
    {4, "Concat"},
    {5, "Reshape TreeEnsembleClassifier TreeEnsembleRegressor"},
    {6, "Cast Clip Selu Tile"},
    {7,
     "Add And BatchNormalization Div Dropout Equal GRU Gemm Greater LSTM Less Mul Or PRelu Pow RNN Sub "
     "Upsample Xor"},
    {9, "BatchNormalization Scan Upsample"},
    {10, "Dropout Slice TopK Upsample"},
    {11, "Clip Pad Resize Scatter"},
    {12, "Dropout"},
    {14, "BatchNormalization"},
    {16, "RoiAlign"},
    {18, "Split"},
    {20, "DFT GridSample"},
    {21, "GroupNormalization"},
    {24, "Attention"},
    {29, "HammingWindow MeanVarianceNormalization"},
};

/// Before this version the operators take only floats.
inline constexpr OpsetChange kTakesIntegers[] = {
    {6, "Abs Add Div Mul Neg Sub"},
    {9, "Gemm Greater Less MatMul PRelu"},
    {12, "Clip Max MaxPool Min Pow"},
    {14, "Relu"},
};

struct AttributeChange : OpsetChange {
  std::string_view attribute;
  /// For a new attribute, the value with which a node means what it did without it.
  std::optional<std::int64_t> neutral{};
};

inline constexpr AttributeChange kNewAttributes[] = {
    {{7, "AveragePool"}, "count_include_pad", 0},
    {{10, "AveragePool MaxPool"}, "ceil_mode", 0},
    {{10, "MaxPool"}, "dilations"},
    {{12, "ArgMax ArgMin"}, "select_last_index", 0},
    {{12, "GatherND"}, "batch_dims", 0},
    {{14, "GRU LSTM RNN"}, "layout", 0},
    {{14, "Reshape"}, "allowzero", 0},
    {{15, "Shape"}, "start", 0},
    {{15, "Shape"}, "end"},
    {{18, "LpPool"}, "ceil_mode", 0},
    {{18, "LpPool"}, "dilations"},
    // It came in opset 16, but without "max" and "min".
    {{18, "ScatterElements ScatterND"}, "reduction"},
    {{19, "AveragePool"}, "dilations"},
    {{19, "Cast CastLike QuantizeLinear"}, "saturate", 1},
    {{21, "DequantizeLinear QuantizeLinear"}, "block_size", 0},
    {{21, "QuantizeLinear"}, "output_dtype", 0},
    {{23, "DequantizeLinear"}, "output_dtype", 0},
    {{23, "QuantizeLinear"}, "precision", 0},
    {{24, "Cast CastLike"}, "round_mode"},
    {{25, "Attention"}, "left_window_size", -1},
    {{25, "Attention"}, "right_window_size", -1},
    {{27, "Range"}, "stash_type", 1},
    {{28, "SpaceToDepth"}, "mode"},
    {{29, "CausalConvWithState"}, "dilation", 1},
};

/// A list of integers that is an attribute before this version, and the second input from it on.
inline constexpr AttributeChange kBecameInputs[] = {
    {{13, "ReduceSum Squeeze Unsqueeze"}, "axes"},
    {{13, "Split"}, "split"},
    {{18,
      "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
      "ReduceSumSquare"},
     "axes"},
};

}  // namespace ferrule::detail
