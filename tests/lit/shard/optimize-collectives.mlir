// RUN: headrace-opt %s --optimize-collectives | FileCheck %s
// RUN: headrace-opt %s --optimize-collectives="disable=add-first,hoist,reduce-scatter narrow-group=4" \
// RUN:   | FileCheck %s --check-prefix=OFF

!vector = tensor<8xf32>
module attributes {hr.meshes = ["x=4,y=2"]} {

// CHECK-LABEL: func @adding_comes_first
// CHECK-NEXT:    %[[S:.*]] = hr.elementwise "add"(%arg0, %arg1)
// CHECK-NEXT:    hr.collective "AllReduce" "add"(%[[S]] :
// CHECK-NEXT:    return
// OFF-LABEL:   func @adding_comes_first
// OFF-COUNT-2:   AllReduce
func.func @adding_comes_first(%a: !vector, %b: !vector) -> !vector {
  %x = hr.collective "AllReduce" "add"(%a : !vector) mesh 0 [0] for "" -> !vector
  %y = hr.collective "AllReduce" "add"(%b : !vector) mesh 0 [0] for "" -> !vector
  %s = hr.elementwise "add"(%x, %y) : (!vector, !vector) -> !vector
  return %s : !vector
}

// CHECK-LABEL: func @but_not_over_other_axes
// CHECK-COUNT-2: AllReduce
// CHECK-NEXT:    hr.elementwise
func.func @but_not_over_other_axes(%a: !vector, %b: !vector) -> !vector {
  %x = hr.collective "AllReduce" "add"(%a : !vector) mesh 0 [0] for "" -> !vector
  %y = hr.collective "AllReduce" "add"(%b : !vector) mesh 0 [1] for "" -> !vector
  %s = hr.elementwise "add"(%x, %y) : (!vector, !vector) -> !vector
  return %s : !vector
}

// CHECK-LABEL: func @a_total_is_summed_after_its_loop
// CHECK:         %[[L:.*]] = hr.loop
// CHECK-NOT:     AllReduce
// CHECK:         %[[S:.*]] = hr.collective "AllReduce" "add"(%[[L]] :
// CHECK-NEXT:    hr.elementwise "add"(%arg0, %[[S]])
// OFF-LABEL:   func @a_total_is_summed_after_its_loop
// OFF:           AllReduce
// OFF:           hr.yield
// OFF-NOT:       AllReduce
// OFF:           return
func.func @a_total_is_summed_after_its_loop(%a: !vector, %n: index) -> !vector {
  %r = hr.loop(%a) : (!vector) -> !vector test {
  ^bb0(%t: !vector):
    hr.yield %n : index
  } step {
  ^bb0(%t: !vector):
    %x = hr.collective "AllReduce" "add"(%a : !vector) mesh 0 [0] for "" -> !vector
    %s = hr.elementwise "add"(%t, %x) : (!vector, !vector) -> !vector
    hr.yield %s : !vector
  }
  return %r : !vector
}

// CHECK-LABEL: func @but_not_one_that_the_loop_reads
// CHECK:         AllReduce
// CHECK-NEXT:    hr.elementwise
// CHECK-NEXT:    hr.yield
func.func @but_not_one_that_the_loop_reads(%a: !vector, %n: index) -> !vector {
  %r = hr.loop(%a) : (!vector) -> !vector test {
  ^bb0(%t: !vector):
    hr.yield %n : index
  } step {
  ^bb0(%t: !vector):
    %x = hr.collective "AllReduce" "add"(%t : !vector) mesh 0 [0] for "" -> !vector
    %s = hr.elementwise "add"(%t, %x) : (!vector, !vector) -> !vector
    hr.yield %s : !vector
  }
  return %r : !vector
}

// CHECK-LABEL: func @a_sum_of_which_one_block_is_kept
// CHECK:         hr.collective "ReduceScatter" "add"(%arg0 : {{.*}} -> tensor<2xf32>
// CHECK-NEXT:    return
// OFF-LABEL:   func @a_sum_of_which_one_block_is_kept
// OFF-NEXT:      AllReduce
func.func @a_sum_of_which_one_block_is_kept(%a: !vector, %start: index) -> tensor<2xf32> {
  %x = hr.collective "AllReduce" "add"(%a : !vector) mesh 0 [0] for "" -> !vector
  %own = hr.slice %x starts(%start) strides [1] {hr.splits = array<i32: 0, 0>} : !vector -> tensor<2xf32>
  return %own : tensor<2xf32>
}

// CHECK-LABEL: func @a_whole_addend_counts_once
// CHECK:         hr.elementwise "select"(%{{.*}}, %arg2,
// CHECK:         hr.collective "AllReduce"
// CHECK-NEXT:    return
func.func @a_whole_addend_counts_once(%a: !vector, %b: !vector, %residual: !vector) -> !vector {
  %x = hr.collective "AllReduce" "add"(%a : !vector) mesh 0 [0] for "" {hr.partial} -> !vector
  %y = hr.collective "AllReduce" "add"(%b : !vector) mesh 0 [0] for "" {hr.partial} -> !vector
  %r = hr.elementwise "add"(%residual, %x) : (!vector, !vector) -> !vector
  %s = hr.elementwise "add"(%r, %y) : (!vector, !vector) -> !vector
  return %s : !vector
}

// CHECK-LABEL: func @a_later_sum_is_smaller
// CHECK:         hr.collective "AllReduce" "add"(%{{.*}} : tensor<f32>)
func.func @a_later_sum_is_smaller(%a: !vector) -> tensor<f32> {
  %x = hr.collective "AllReduce" "add"(%a : !vector) mesh 0 [0] for "" {hr.partial} -> !vector
  %scale = hr.constant dense<4.0> : !vector
  %y = hr.elementwise "div"(%x, %scale) : (!vector, !vector) -> !vector
  %s = hr.reduce "add" %y axes [0] : !vector -> tensor<f32>
  return %s : tensor<f32>
}

// CHECK-LABEL: func @but_a_scale_could_be_infinite
// CHECK-NEXT:    hr.collective "AllReduce" "add"(%arg0 :
func.func @but_a_scale_could_be_infinite(%a: !vector, %scale: !vector) -> tensor<f32> {
  %x = hr.collective "AllReduce" "add"(%a : !vector) mesh 0 [0] for "" {hr.partial} -> !vector
  %y = hr.elementwise "mul"(%x, %scale) : (!vector, !vector) -> !vector
  %s = hr.reduce "add" %y axes [0] : !vector -> tensor<f32>
  return %s : tensor<f32>
}

// CHECK-LABEL: func @narrow_floats_are_summed_in_float32
// CHECK:         hr.collective "AllReduce" "add"(%{{.*}} : tensor<8xf32>)
// OFF-LABEL:   func @narrow_floats_are_summed_in_float32
// OFF-NEXT:      hr.collective "AllReduce" "add"(%arg0 : tensor<8xbf16>)
func.func @narrow_floats_are_summed_in_float32(%a: tensor<8xbf16>) -> tensor<8xbf16> {
  %x = hr.collective "AllReduce" "add"(%a : tensor<8xbf16>) mesh 0 [0] for "" -> tensor<8xbf16>
  return %x : tensor<8xbf16>
}
}
