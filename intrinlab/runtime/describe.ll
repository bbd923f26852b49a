; describe(out, *inputs): a Python built-in that tells calls apart. prepared.py fills in the
; placeholders and loads it. In Python, this would take as long as a small matrix product.
;
; It returns a tuple. None stays None, and an object that is no NumPy array gives its `.form`. An
; array gives bytes that hold its dtype, its flags, whether it overlaps `out`, and its shape.

; The first fields of NumPy's PyArrayObject and PyArray_Descr (ndarraytypes.h).
%Array = type { [$header x ptr], i64, i32, ptr, ptr, ptr, ptr, i32 }
%DType = type { [$header x ptr], ptr, i64, i64, i64 }
%Description = type { i64, i64, i32, i32, [64 x i64] }

declare ptr @PyTuple_New(i64)
declare i32 @PyTuple_SetItem(ptr, i64, ptr)
declare ptr @PyBytes_FromStringAndSize(ptr, i64)
declare ptr @PyObject_GetAttr(ptr, ptr)
declare void @Py_IncRef(ptr)
declare void @Py_DecRef(ptr)

; `out` points to the addresses at which the output starts and ends. Argument 0 sets them.
define internal ptr @describe_array(ptr %array, ptr %out, i1 %is_out) {
entry:
  %description = alloca %Description
  %fields = load %Array, ptr %array
  %start = extractvalue %Array %fields, 1
  %rank = extractvalue %Array %fields, 2
  %shape = extractvalue %Array %fields, 3
  %dtype_address = extractvalue %Array %fields, 6
  %flags = extractvalue %Array %fields, 7
  %dtype = load %DType, ptr %dtype_address
  %kind_and_byte_order = extractvalue %DType %dtype, 2
  %itemsize = extractvalue %DType %dtype, 4
  br label %each_axis
each_axis:
  %axis = phi i32 [0, %entry], [%next_axis, %copy_size]
  %bytes = phi i64 [%itemsize, %entry], [%more_bytes, %copy_size]
  %has_more = icmp slt i32 %axis, %rank
  br i1 %has_more, label %copy_size, label %compare
copy_size:
  %from = getelementptr i64, ptr %shape, i32 %axis
  %to = getelementptr %Description, ptr %description, i64 0, i32 4, i32 %axis
  %size = load i64, ptr %from
  store i64 %size, ptr %to
  %more_bytes = mul i64 %bytes, %size
  %next_axis = add i32 %axis, 1
  br label %each_axis
compare:
  %end = add i64 %start, %bytes
  %out_end_address = getelementptr i64, ptr %out, i64 1
  %out_start = load i64, ptr %out
  %out_end = load i64, ptr %out_end_address
  %starts_before_its_end = icmp ult i64 %start, %out_end
  %ends_after_its_start = icmp ugt i64 %end, %out_start
  %overlaps = and i1 %starts_before_its_end, %ends_after_its_start
  br i1 %is_out, label %set_out, label %finish
set_out:
  store i64 %start, ptr %out
  store i64 %end, ptr %out_end_address
  br label %finish
finish:
  %overlap_flag = zext i1 %overlaps to i32
  %head.0 = insertvalue { i64, i64, i32, i32 } poison, i64 %kind_and_byte_order, 0
  %head.1 = insertvalue { i64, i64, i32, i32 } %head.0, i64 %itemsize, 1
  %head.2 = insertvalue { i64, i64, i32, i32 } %head.1, i32 %flags, 2
  %head = insertvalue { i64, i64, i32, i32 } %head.2, i32 %overlap_flag, 3
  store { i64, i64, i32, i32 } %head, ptr %description
  %stop = getelementptr %Description, ptr null, i64 0, i32 4, i32 %rank
  %length = ptrtoint ptr %stop to i64
  %result = call ptr @PyBytes_FromStringAndSize(ptr %description, i64 %length)
  ret ptr %result
}

; The built-in's `self` is the string "form".
define ptr @describe(ptr %form, ptr %args, i64 %count) {
entry:
  %out = alloca [2 x i64]
  store [2 x i64] zeroinitializer, ptr %out
  %tuple = call ptr @PyTuple_New(i64 %count)
  %has_tuple = icmp ne ptr %tuple, null
  br i1 %has_tuple, label %each_argument, label %fail
each_argument:
  %i = phi i64 [0, %entry], [%next, %keep]
  %has_more = icmp slt i64 %i, %count
  br i1 %has_more, label %look, label %done
look:
  %arg_address = getelementptr ptr, ptr %args, i64 %i
  %arg = load ptr, ptr %arg_address
  %type_address = getelementptr ptr, ptr %arg, i64 $type_word
  %type = load i64, ptr %type_address
  switch i64 %type, label %other [i64 $ndarray, label %array i64 $none_type, label %none]
array:
  %is_out = icmp eq i64 %i, 0
  %of_array = call ptr @describe_array(ptr %arg, ptr %out, i1 %is_out)
  br label %described
none:
  call void @Py_IncRef(ptr %arg)
  br label %described
other:
  %of_other = call ptr @PyObject_GetAttr(ptr %arg, ptr %form)
  br label %described
described:
  %item = phi ptr [%of_array, %array], [%arg, %none], [%of_other, %other]
  %has_item = icmp ne ptr %item, null
  br i1 %has_item, label %keep, label %fail
keep:
  call i32 @PyTuple_SetItem(ptr %tuple, i64 %i, ptr %item)
  %next = add i64 %i, 1
  br label %each_argument
done:
  ret ptr %tuple
fail:
  call void @Py_DecRef(ptr %tuple)
  ret ptr null
}
