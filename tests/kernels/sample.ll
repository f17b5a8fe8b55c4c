; relax(float *x, int n, Options options): a bound check on n, and options.steps turns in a called function.
target datalayout = "e-p:64:64-p3:32:32-p5:32:32-A5"
target triple = "amdgcn-amd-amdhsa"

%"struct.app::Options" = type { float, i32 }

@bound = internal addrspace(3) global [2 x i32] poison, align 4

define internal noundef nofpclass(nan) float @repeat(float %value, i32 range(i32 0, 100) %count) {
entry:
  br label %again

again:
  %k = phi i32 [ 0, %entry ], [ %next, %again ]
  %v = phi float [ %value, %entry ], [ %square, %again ]
  %square = fmul contract float %v, %v
  %next = add nuw nsw i32 %k, 1
    #dbg_value(i32 %next, !1, !DIExpression(), !2)
  %more = icmp samesign slt i32 %next, %count
  br i1 %more, label %again, label %done, !llvm.loop !0

done:
  ret float %square
}

define amdgpu_kernel void @relax(ptr addrspace(1) captures(none) %x, i32 %n, ptr addrspace(4) byref(%"struct.app::Options") align 4 %options) {
  %copy = alloca %"struct.app::Options", align 4, addrspace(5)
  call void @llvm.memcpy.p5.p4.i64(ptr addrspace(5) align 4 %copy, ptr addrspace(4) %options, i64 8, i1 false)
  %i = tail call i32 @llvm.amdgcn.workitem.id.x()
  %inside = icmp slt i32 %i, %n
  switch i1 %inside, label %end [
    i1 true, label %work
  ]

work:
  %field = getelementptr inbounds nuw i8, ptr addrspace(5) %copy, i32 4
  %steps = load i32, ptr addrspace(5) %field, align 4
  store i32 %steps, ptr addrspace(3) getelementptr inbounds nuw ([2 x i32], ptr addrspace(3) @bound, i32 0, i32 1), align 4
  store i32 %n, ptr addrspace(3) @bound, align 4
  fence syncscope("workgroup") release
  %count = load i32, ptr addrspace(3) getelementptr (i8, ptr addrspace(3) @bound, i32 4)
  %scale = load float, ptr addrspace(5) %copy, align 4
  %result = call float @repeat(float %scale, i32 %count)
  %element = getelementptr float, ptr addrspace(1) %x, i32 %i
  store float %result, ptr addrspace(1) %element, align 4
  br label %end

end:
  ret void
}
