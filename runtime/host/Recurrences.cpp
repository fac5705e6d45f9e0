// Kernels in which each step depends on the last, in a way that no scan or scatter can express.

#include "runtime/evaluator/Rules.h"
#include "runtime/host/Numbers.h"
#include "runtime/host/Rows.h"
#include "runtime/host/Simple.h"

#include <algorithm>
#include <array>
#include <unordered_map>

namespace headrace::host {
namespace {

using Results = std::vector<Tensor>;

Kernel cumulativeLogSumExp(const Attributes &attributes) {
  return [axis = attributes.integer("axis")](const Call &call) -> Results {
    const Shape &shape = call[0].shape;
    int64_t step = evaluator::productOf(shape, axis + 1, call[0].rank()),
            block = step * shape[axis];
    std::vector<double> values = widened<double>(call[0]);
    for (int64_t start = 0; start < std::ssize(values); start += block) {
      for (int64_t i = start + step; i < start + block; ++i) {
        double a = values[i - step], b = values[i];
        // Subtracting equal infinities would give NaN, hence the test for a == b.
        values[i] = std::max(a, b) + std::log1p(std::exp(a == b ? 0 : -std::abs(a - b)));
      }
    }
    return {narrowed(values, call[0].dtype, shape)};
  };
}

/// `std::sqrt` may set `errno`, which keeps a loop from being vectorized.
double squareRoot(double x) { return __builtin_elementwise_sqrt(x); }

/// A sparse optimizer update. The inputs are the indices, those rows of each variable, and their
/// gradients. Returns the rows after `step` has updated each element. If an index repeats, its row
/// starts from the previous update's result.
template <size_t Variables, typename Step>
Results stepRows(const Call &call, Step step) {
  int64_t width = rowWidth(call[1]);
  Results results;
  // One row at a time is widened, so that it stays in the cache.
  std::array<std::vector<double>, Variables> rows;
  for (std::vector<double> &values : rows) {
    values.resize(width);
    results.push_back(Tensor::allocate(call[1].dtype, call[1].shape));
  }
  std::vector<double> gradients(width);

  IndexList indices(call[0]);
  std::unordered_map<int64_t, int64_t> latest(indices.size());
  for (int64_t row = 0; row < indices.size(); ++row) {
    int64_t from = std::exchange(latest.try_emplace(indices[row], row).first->second, row);
    for (size_t variable = 0; variable < Variables; ++variable)
      widen<double>(from == row ? call[1 + variable] : results[variable], from * width,
                    rows[variable]);
    widen<double>(call[1 + Variables], row * width, gradients);
    for (int64_t column = 0; column < width; ++column) {
      std::array<double, Variables> state{};
      for (size_t variable = 0; variable < Variables; ++variable)
        state[variable] = rows[variable][column];
      step(state, gradients[column]);
      for (size_t variable = 0; variable < Variables; ++variable)
        rows[variable][column] = state[variable];
    }
    for (size_t variable = 0; variable < Variables; ++variable)
      narrow<double>(rows[variable], results[variable], row * width);
  }
  return results;
}

Kernel adagradRows(const Attributes &attributes) {
  return [accumulates = attributes.flag("update_slots")](const Call &call) {
    double rate = numberIn<double>(call[4]);
    double epsilon = call.inputs.size() > 5 ? numberIn<double>(call[5]) : 0;
    return stepRows<2>(call, [=](std::array<double, 2> &state, double gradient) {
      auto &[weight, squares] = state;
      squares += accumulates ? gradient * gradient : 0;
      weight -= rate * gradient / (squareRoot(squares) + epsilon);
    });
  };
}

/// Follow-the-regularized-leader, after McMahan and others (2013).
Kernel ftrlRows(const Attributes &attributes) {
  return [scalesLinear = attributes.flag("multiply_linear_by_lr")](const Call &call) {
    double rate = numberIn<double>(call[5]), l1 = numberIn<double>(call[6]);
    double l2 = numberIn<double>(call[7]), power = numberIn<double>(call.inputs.back());
    double shrinkage = call.inputs.size() > 9 ? numberIn<double>(call[8]) : 0;
    if (!(rate > 0 || (scalesLinear && rate == 0)) || !(l1 >= 0 && l2 >= 0 && shrinkage >= 0) ||
        !(power <= 0))
      fail(Fault::Run,
           "the learning rate must be positive, its power at most 0, and each "
           "regularization at least 0; they are {:g}, {:g}, and {:g}, {:g} and {:g}",
           rate, power, l1, l2, shrinkage);
    double scale = scalesLinear ? rate : 1, inverse = scalesLinear ? 1 : 1 / rate;
    auto stepWith = [&](auto raise) {
      return stepRows<3>(call, [=](std::array<double, 3> &state, double gradient) {
        auto &[weight, squares, linear] = state;
        double before = raise(squares) * inverse;
        double after = raise(squares += gradient * gradient) * inverse, bound = l1 * scale;
        linear += (gradient + 2 * shrinkage * weight) * scale - (after - before) * weight;
        double clamped = linear < -bound ? -bound : linear > bound ? bound : linear;
        weight = (clamped - linear) / (after + 2 * l2 * scale);
      });
    };
    return power == -0.5 ? stepWith([](double squares) { return squareRoot(squares); })
                         : stepWith([=](double squares) { return std::pow(squares, -power); });
  };
}

Kernel momentumRows(const Attributes &attributes) {
  return [looksAhead = attributes.flag("use_nesterov")](const Call &call) {
    double rate = numberIn<double>(call[4]), momentum = numberIn<double>(call[5]);
    return stepRows<2>(call, [=](std::array<double, 2> &state, double gradient) {
      auto &[weight, velocity] = state;
      velocity = velocity * momentum + gradient;
      weight -= rate * (looksAhead ? gradient + velocity * momentum : velocity);
    });
  };
}

/// Here the velocity includes the learning rate.
Kernel kerasMomentumRows(const Attributes &attributes) {
  return [looksAhead = attributes.flag("use_nesterov")](const Call &call) {
    double rate = numberIn<double>(call[4]), momentum = numberIn<double>(call[5]);
    return stepRows<2>(call, [=](std::array<double, 2> &state, double gradient) {
      auto &[weight, velocity] = state;
      velocity = velocity * momentum - gradient * rate;
      weight += looksAhead ? velocity * momentum - gradient * rate : velocity;
    });
  };
}

Results rmsPropRows(const Call &call) {
  double rate = numberIn<double>(call[5]), decay = numberIn<double>(call[6]);
  double momentum = numberIn<double>(call[7]), epsilon = numberIn<double>(call[8]);
  return stepRows<3>(call, [=](std::array<double, 3> &state, double gradient) {
    auto &[weight, squares, velocity] = state;
    squares = squares * decay + gradient * gradient * (1 - decay);
    velocity = velocity * momentum + rate * gradient / squareRoot(squares + epsilon);
    weight -= velocity;
  });
}

Results adadeltaRows(const Call &call) {
  double rate = numberIn<double>(call[5]), decay = numberIn<double>(call[6]);
  double epsilon = numberIn<double>(call[7]);
  return stepRows<3>(call, [=](std::array<double, 3> &state, double gradient) {
    auto &[weight, squares, changes] = state;
    squares = squares * decay + gradient * gradient * (1 - decay);
    double change = squareRoot(changes + epsilon) / squareRoot(squares + epsilon) * gradient;
    weight -= change * rate;
    changes = changes * decay + change * change * (1 - decay);
  });
}

KernelDefs recurrenceKernels() {
  return {
      {"CumulativeLogsumexp", cumulativeLogSumExp},
      {"AdagradRows", adagradRows},
      {"FtrlRows", ftrlRows},
      {"MomentumRows", momentumRows},
      {"KerasMomentumRows", kerasMomentumRows},
      {"RMSPropRows", always(rmsPropRows)},
      {"AdadeltaRows", always(adadeltaRows)},
  };
}

const KernelFamily recurrenceFamily(recurrenceKernels);

} // namespace
} // namespace headrace::host
