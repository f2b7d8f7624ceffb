#pragma once

#include <ringside/buffer.hpp>
#include <ringside/communicator.hpp>
#include <ringside/context.hpp>
#include <ringside/data_type.hpp>
#include <ringside/dataset.hpp>
#include <ringside/device.hpp>
#include <ringside/error.hpp>
#include <ringside/loader.hpp>
#include <ringside/log.hpp>
#include <ringside/mlp.hpp>
#include <ringside/model.hpp>
#include <ringside/optimizer.hpp>
#include <ringside/report.hpp>
#include <ringside/tensor.hpp>
#include <ringside/trainer.hpp>
