// RUN: headrace-opt %s --overlap-collectives | FileCheck %s

!flat = memref<8xf32>
module attributes {hr.meshes = ["x=2"]} {

// CHECK-LABEL: func @a_kernel_runs_meanwhile
// CHECK:         hr.collective {{.*}} {overlaps}
// CHECK-NEXT:    hr.launch @other
// CHECK-NEXT:    hr.await %arg0, %[[PART:.*]] :
// CHECK-NEXT:    memref.dealloc %[[PART]]
// CHECK-NEXT:    hr.launch @update
func.func @a_kernel_runs_meanwhile(%sum: !flat, %rest: !flat, %n: index) {
  %part = memref.alloc() : !flat
  hr.collective "AllReduce" "add"(%part : !flat) outs(%sum : !flat) mesh 0 [0] for ""
  memref.dealloc %part : !flat
  hr.launch @other outs(%rest : !flat) cycles %n flops %n bytes %n
  hr.launch @update ins(%sum : !flat) outs(%rest : !flat) cycles %n flops %n bytes %n
  return
}

// CHECK-LABEL: func @but_not_one_that_overwrites_the_input
// CHECK-NOT:     overlaps
// CHECK:         return
func.func @but_not_one_that_overwrites_the_input(%part: !flat, %sum: !flat, %n: index) {
  hr.collective "AllReduce" "add"(%part : !flat) outs(%sum : !flat) mesh 0 [0] for ""
  hr.launch @other outs(%part : !flat) cycles %n flops %n bytes %n
  return
}
}
