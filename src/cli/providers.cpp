#include <nlohmann/json.hpp>

#include "commands.hpp"
#include "ferrule/ferrule.hpp"
#include "terminal.hpp"

namespace ferrule::cli {

void providers_command(const Request& request) {
  Json listed = Json::array();
  Table usable("Available", "<<<");
  Table others("Not available", "<<");
  for (const ProviderStatus& status : providers(request.options)) {
    listed.push_back({{"name", status.name},
                      {"device", to_string(status.device)},
                      {"available", status.available},
                      {"reason", status.reason},
                      {"hardware", status.hardware}});
    if (status.available) {
      usable.add({status.name, "on " + to_string(status.device), status.hardware});
    } else {
      others.add_with_lines({status.name}, status.reason);
    }
  }
  if (request.json) return print_json({{"providers", listed}});
  usable.print();
  others.print();
}

}  // namespace ferrule::cli
