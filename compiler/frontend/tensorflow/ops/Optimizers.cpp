// Ops that update whole variables: the optimizers' steps, and adding to a variable.

#include "compiler/frontend/tensorflow/ops/Formulas.h"
#include "compiler/frontend/tensorflow/ops/OpTable.h"

#include "llvm/ADT/StringSet.h"

namespace headrace {
namespace {

/// An optimizer's operands, by the names of its ports. Its slots and its gradient have the shape
/// of the variable, and all else is a scalar.
class Step {
public:
  Step(const TfOp &op, ArrayRef<Port> ports) : op(op), ports(ports) {
    requireType(op[0], Inexacts);
  }

  Array operator[](StringRef name) const {
    size_t index = std::ranges::find(ports, name, &Port::name) - ports.begin();
    Array operand = op[index];
    bool isTensor = ports[index].isUpdated || name == "grad" || name == "delta";
    requireSameType(op[0], operand);
    return requireShape(operand, isTensor ? op[0].shape() : Sizes(),
                        "the input '" + name.str() + "'");
  }
  bool has(StringRef name) const { return std::ranges::count(ports, name, &Port::name) > 0; }
  bool flag(StringRef name) const { return op.flag(name); }

private:
  const TfOp &op;
  ArrayRef<Port> ports;
};

Array movingAverage(const Array &old, const Array &sample, const Array &decay) {
  return old + (sample - old) * (1 - decay);
}

Array square(const Array &x) { return x * x; }

Results gradientDescent(const Step &s) { return s["var"] - s["delta"] * s["alpha"]; }

Results momentum(const Step &s) {
  Array velocity = s["accum"] * s["momentum"] + s["grad"];
  return {s["var"] - (s.flag("use_nesterov")
                          ? s["grad"] * s["lr"] + velocity * s["momentum"] * s["lr"]
                          : velocity * s["lr"]),
          velocity};
}

Results kerasMomentum(const Step &s) {
  Array push = s["grad"] * s["lr"], velocity = s["accum"] * s["momentum"] - push;
  return {s["var"] + (s.flag("use_nesterov") ? velocity * s["momentum"] - push : velocity),
          velocity};
}

Results adam(const Step &s) {
  Array rate = s["lr"] * sqrt(1 - s["beta2_power"]) / (1 - s["beta1_power"]);
  Array m = movingAverage(s["m"], s["grad"], s["beta1"]),
        v = movingAverage(s["v"], square(s["grad"]), s["beta2"]);
  if (s.has("vhat")) {
    Array largest = maximum(s["vhat"], replaceNan(v, -HUGE_VAL));
    return {s["var"] - m * rate / (sqrt(largest) + s["epsilon"]), m, v, largest};
  }
  Array direction = s.flag("use_nesterov") ? s["grad"] * (1 - s["beta1"]) + s["beta1"] * m : m;
  return {s["var"] - direction * rate / (sqrt(v) + s["epsilon"]), m, v};
}

Results adaMax(const Step &s) {
  Array m = movingAverage(s["m"], s["grad"], s["beta1"]),
        v = maximum(s["beta2"] * s["v"], replaceNan(abs(s["grad"]), -HUGE_VAL));
  return {s["var"] - s["lr"] / (1 - s["beta1_power"]) * (m / (v + s["epsilon"])), m, v};
}

Results adagrad(const Step &s) {
  Array total = s.flag("update_slots") ? s["accum"] + square(s["grad"]) : s["accum"];
  Array push = s["grad"] * s["lr"];
  return {s["var"] - (s.has("epsilon") ? push / (sqrt(total) + s["epsilon"]) : push * rsqrt(total)),
          total};
}

Results adadelta(const Step &s) {
  auto decayed = [&](const Array &old, const Array &x) {
    return old * s["rho"] + square(x) * (1 - s["rho"]);
  };
  Array squares = decayed(s["accum"], s["grad"]);
  Array change = sqrt(s["accum_update"] + s["epsilon"]) * rsqrt(squares + s["epsilon"]) * s["grad"];
  return {s["var"] - change * s["lr"], squares, decayed(s["accum_update"], change)};
}

Results rmsProp(const Step &s) {
  Results slots = movingAverage(s["ms"], square(s["grad"]), s["rho"]);
  Array spread = slots[0];
  if (s.has("mg")) {
    slots.insert(slots.begin(), movingAverage(s["mg"], s["grad"], s["rho"]));
    spread = spread - square(slots[0]);
  }
  slots.push_back(s["mom"] * s["momentum"] + s["grad"] * s["lr"] / sqrt(spread + s["epsilon"]));
  slots.insert(slots.begin(), s["var"] - slots.back());
  return slots;
}

Results ftrl(const Step &s) {
  requireAll((s["lr_power"] <= 0) & (s["l1"] >= 0) & (s["l2"] >= 0) &
                 (s.flag("multiply_linear_by_lr") ? s["lr"] >= 0 : s["lr"] > 0),
             "expected a positive lr, no negative l1 or l2, and no positive lr_power, but they "
             "are {0}, {1}, {2} and {3}",
             {s["lr"], s["l1"], s["l2"], s["lr_power"]});
  auto exponent = dyn_cast_or_null<FloatAttr>(hr::splatOf(s["lr_power"].value()));
  bool isRoot = exponent && exponent.getValueAsDouble() == -0.5;
  auto power = [&](const Array &x) {
    return isRoot ? sqrt(x) : apply(Function::Pow, {x, -s["lr_power"]});
  };
  // With `multiply_linear_by_lr`, every term is that many times larger.
  bool isScaled = s.flag("multiply_linear_by_lr");
  auto times = [&](const Array &x) { return isScaled ? x * s["lr"] : x; };
  auto over = [&](const Array &x) { return isScaled ? x : x / s["lr"]; };

  Array total = s["accum"] + square(s["grad"]), curvature = power(total), bound = times(s["l1"]);
  Array gradient = s.has("l2_shrinkage") ? s["grad"] + s["l2_shrinkage"] * 2 * s["var"] : s["grad"];
  Array linear = s["linear"] + (times(gradient) - over(curvature - power(s["accum"])) * s["var"]);
  Array solution = (clamp(linear, -bound, bound) - linear) / (over(curvature) + times(s["l2"] * 2));
  return {select(abs(linear) > bound, solution, 0), total, linear};
}

/// Interns `text`. A row of the op table holds only StringRefs, so their text must never be freed.
StringRef lasting(const Twine &text) {
  static llvm::StringSet<> texts;
  return texts.insert(text.str()).first->getKey();
}

template <Function Update>
Array updateWith(const TfOp &op) {
  requireType(op[0], Numbers);
  return apply(Update, {op[0], requireShape(op[1], op[0].shape(), "the value")});
}

OpDefs optimizerOps() {
  OpDefs rows = {
      {"AssignAddVariableOp", "resource&, value ->", updateWith<Function::Add>, {}, Effect::Writes},
      {"AssignSubVariableOp", "resource&, value ->", updateWith<Function::Sub>, {}, Effect::Writes},
      {"AssignAdd", "ref&, value -> output_ref&:T", updateWith<Function::Add>, {}, Effect::Writes},
      {"AssignSub", "ref&, value -> output_ref&:T", updateWith<Function::Sub>, {}, Effect::Writes},
  };
  using Rule = Results (*)(const Step &);
  auto addRow = [&](const Twine &name, const Twine &ports, Rule rule) {
    OpDef &row = rows.emplace_back(lasting(name), lasting(ports), nullptr,
                                   std::vector<Default>{{"use_nesterov", false},
                                                        {"update_slots", true},
                                                        {"multiply_linear_by_lr", false}},
                                   Effect::Writes);
    row.rewrite = [rule, ports = row.operands](const TfOp &op) { return rule(Step(op, ports)); };
  };
  auto addForResources = [&](StringRef name, StringRef operands, Rule rule) {
    addRow("ResourceApply" + name, operands + " ->", rule);
  };
  auto add = [&](StringRef name, StringRef operands, Rule rule) {
    addForResources(name, operands, rule);
    addRow("Apply" + name, operands + " -> out&:T", rule);
  };

  add("GradientDescent", "var&, alpha, delta", gradientDescent);
  add("Momentum", "var&, accum&, lr, grad, momentum", momentum);
  add("Adam", "var&, m&, v&, beta1_power, beta2_power, lr, beta1, beta2, epsilon, grad", adam);
  add("AdaMax", "var&, m&, v&, beta1_power, lr, beta1, beta2, epsilon, grad", adaMax);
  add("Adagrad", "var&, accum&, lr, grad", adagrad);
  add("AdagradV2", "var&, accum&, lr, epsilon, grad", adagrad);
  add("Adadelta", "var&, accum&, accum_update&, lr, rho, epsilon, grad", adadelta);
  add("RMSProp", "var&, ms&, mom&, lr, rho, momentum, epsilon, grad", rmsProp);
  add("CenteredRMSProp", "var&, mg&, ms&, mom&, lr, rho, momentum, epsilon, grad", rmsProp);
  add("Ftrl", "var&, accum&, linear&, grad, lr, l1, l2, lr_power", ftrl);
  add("FtrlV2", "var&, accum&, linear&, grad, lr, l1, l2, l2_shrinkage, lr_power", ftrl);
  addForResources("KerasMomentum", "var&, accum&, lr, grad, momentum", kerasMomentum);
  addForResources("AdamWithAmsgrad",
                  "var&, m&, v&, vhat&, beta1_power, beta2_power, lr, beta1, beta2, epsilon, grad",
                  adam);
  return rows;
}

const OpFamily optimizerFamily(Tier::Elementwise, optimizerOps);

} // namespace
} // namespace headrace
