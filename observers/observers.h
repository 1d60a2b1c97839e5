// Everything for observing Caffe2 nets and registering parameters on them.
#pragma once

#include "observers/net_hooks.h"           // IWYU pragma: export
#include "observers/net_observers.h"       // IWYU pragma: export
#include "observers/observation.h"         // IWYU pragma: export
#include "observers/operator_observers.h"  // IWYU pragma: export
#include "observers/registration.h"        // IWYU pragma: export
#include "quant/dump_file.h"               // IWYU pragma: export
#include "quant/error.h"                   // IWYU pragma: export
