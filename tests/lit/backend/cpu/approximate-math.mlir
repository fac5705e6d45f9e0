// RUN: headrace-opt %s --approximate-math | FileCheck %s --check-prefixes=CHECK,ALL
// RUN: headrace-opt %s --approximate-math=oplist=exp,logistic | FileCheck %s --check-prefixes=CHECK,SOME
// RUN: not headrace-opt %s --approximate-math=oplist=gamma 2>&1 | FileCheck %s --check-prefix=BAD

// BAD: there is no approximation of 'gamma'

!floats = vector<8xf32>

// CHECK-LABEL: func @exp_becomes_a_polynomial
// CHECK-NOT:     math.exp
// CHECK:         math.fma
// CHECK-NOT:     math.exp
func.func @exp_becomes_a_polynomial(%x: !floats) -> !floats {
  %y = math.exp %x : !floats
  return %y : !floats
}

// CHECK-LABEL: func @functions_become_polynomials
// ALL-NOT:       {{math.(exp|log|tanh|erf|rsqrt)|hr.logistic}}
// SOME-NOT:      {{math.exp |hr.logistic}}
// SOME:          math.expm1
// SOME:          math.tanh
// CHECK:         return
func.func @functions_become_polynomials(%x: !floats) -> !floats {
  %0 = math.exp %x : !floats
  %1 = hr.logistic %0 : !floats
  %2 = math.expm1 %1 : !floats
  %3 = math.log %2 : !floats
  %4 = math.log1p %3 : !floats
  %5 = math.tanh %4 : !floats
  %6 = math.erf %5 : !floats
  %7 = math.erfc %6 : !floats
  %8 = math.rsqrt %7 : !floats
  return %8 : !floats
}

// CHECK-LABEL: func @a_sine_calls_libm_only_for_large_arguments
// ALL-NOT:       math.sin
// ALL:           scf.if
// ALL-NEXT:        math.sin
func.func @a_sine_calls_libm_only_for_large_arguments(%x: !floats) -> !floats {
  %y = math.sin %x : !floats
  return %y : !floats
}

// CHECK-LABEL: func @doubles_and_powers_too
// ALL-NOT:       math.{{(atan|powf)}}
// CHECK:         return
func.func @doubles_and_powers_too(%x: vector<4xf64>) -> vector<4xf64> {
  %p = math.powf %x, %x : vector<4xf64>
  %y = math.atan %p : vector<4xf64>
  return %y : vector<4xf64>
}
