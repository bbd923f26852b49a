; Two Python built-ins on DLPack's table of C functions. Through ctypes, each use would cost about as
; much as a launch. The `self` of each is the address of the library's function that it calls.

%Tensor = type { ptr, %Kind, ptr, ptr, i64 }
%Kind = type { i32, i32, i32, i32 }  ; the device's type and number, ndim, and the dtype

@format = private constant [4 x i8] c"NKK\00"

declare ptr @PyLong_AsVoidPtr(ptr)
declare ptr @PyLong_FromVoidPtr(ptr)
declare ptr @PyBytes_FromStringAndSize(ptr, i64)
declare ptr @PyBytes_AsString(ptr)
declare ptr @Py_BuildValue(ptr, ...)

; describe(array) calls `dltensor_from_py_object_no_sync`, and returns what `dlpack.described` does.
define ptr @describe(ptr %self, ptr %args, i64 %count) {
entry:
  %filled = alloca %Tensor
  %fill = call ptr @PyLong_AsVoidPtr(ptr %self)
  %array = load ptr, ptr %args
  %status = call i32 %fill(ptr %array, ptr %filled)
  %has_raised = icmp ne i32 %status, 0
  br i1 %has_raised, label %fail, label %measure
measure:
  %tensor = load %Tensor, ptr %filled
  %data = extractvalue %Tensor %tensor, 0
  %kind = extractvalue %Tensor %tensor, 1
  %shape = extractvalue %Tensor %tensor, 2
  %strides = extractvalue %Tensor %tensor, 3
  %byte_offset = extractvalue %Tensor %tensor, 4
  %ndim = extractvalue %Kind %kind, 2
  %axes = zext i32 %ndim to i64
  %shape_bytes = mul i64 %axes, 8
  %has_strides = icmp ne ptr %strides, null
  %strides_bytes = select i1 %has_strides, i64 %shape_bytes, i64 0
  %strides_start = add i64 16, %shape_bytes
  %length = add i64 %strides_start, %strides_bytes
  %layout = call ptr @PyBytes_FromStringAndSize(ptr null, i64 %length)
  %has_layout = icmp ne ptr %layout, null
  br i1 %has_layout, label %copy, label %fail
copy:
  %to_kind = call ptr @PyBytes_AsString(ptr %layout)
  %to_shape = getelementptr i8, ptr %to_kind, i64 16
  %to_strides = getelementptr i8, ptr %to_kind, i64 %strides_start
  store %Kind %kind, ptr %to_kind
  call void @llvm.memcpy(ptr %to_shape, ptr %shape, i64 %shape_bytes, i1 false)
  call void @llvm.memcpy(ptr %to_strides, ptr %strides, i64 %strides_bytes, i1 false)
  %result = call ptr (ptr, ...) @Py_BuildValue(ptr @format, ptr %layout, ptr %data, i64 %byte_offset)
  ret ptr %result
fail:
  ret ptr null
}

; current_stream() calls `current_work_stream` for CUDA's GPU 0, and gives 1 for the default stream.
define ptr @current_stream(ptr %self, ptr %args, i64 %count) {
entry:
  %filled = alloca ptr
  %fill = call ptr @PyLong_AsVoidPtr(ptr %self)
  %status = call i32 %fill(i32 2, i32 0, ptr %filled)
  %has_raised = icmp ne i32 %status, 0
  br i1 %has_raised, label %fail, label %answer
answer:
  %stream = load ptr, ptr %filled
  %is_default = icmp eq ptr %stream, null
  %handle = select i1 %is_default, ptr inttoptr (i64 1 to ptr), ptr %stream
  %result = call ptr @PyLong_FromVoidPtr(ptr %handle)
  ret ptr %result
fail:
  ret ptr null
}
