; What a checked kernel calls now and then, so that an interrupt can stop it. interrupts.py fills in
; the placeholders and loads it.
;
; Python runs its signal handlers only in the main thread, and only when asked. So that thread asks,
; and if a handler raises, the exception is kept until the kernel has returned.

@main_thread = global $long 0
@job_status = global i32 0, align 128       ; of the thread pool's job: the highest so far
@job_polls = global i32 0, align 128        ; whether that job's workers have been seen here
@next_look = internal global i64 0          ; in nanoseconds
@error_type = internal global ptr null
@error_value = internal global ptr null
@error_traceback = internal global ptr null

declare $long @PyThread_get_thread_ident()
declare ptr @PyGILState_GetThisThreadState()
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
declare i32 @PyErr_CheckSignals()
declare void @PyErr_Fetch(ptr, ptr, ptr)
declare void @PyErr_Restore(ptr, ptr, ptr)

$clock

; Returns 0 to go on, or the status to stop with.
define i32 @poll_interrupt() {
entry:
  %thread = call $long @PyThread_get_thread_ident()
  %main = load $long, ptr @main_thread
  %is_main = icmp eq $long %thread, %main
  br i1 %is_main, label %in_main, label %elsewhere
elsewhere:
  %state = call ptr @PyGILState_GetThisThreadState()
  %is_worker = icmp eq ptr %state, null     ; Python knows nothing of the pool's threads
  br i1 %is_worker, label %in_worker, label %go_on
in_worker:
  store atomic i32 1, ptr @job_polls monotonic, align 4
  %status = load atomic i32, ptr @job_status monotonic, align 4
  ret i32 %status
in_main:
  ; Another thread can keep the GIL for 5 ms, so it is taken only three times a second.
  %now = call i64 @now()
  %next = load i64, ptr @next_look
  %is_due = icmp sge i64 %now, %next
  br i1 %is_due, label %look, label %go_on
look:
  %later = add i64 %now, 300000000
  store i64 %later, ptr @next_look
  %gil = call i32 @PyGILState_Ensure()
  %outcome = call i32 @PyErr_CheckSignals()
  %has_raised = icmp ne i32 %outcome, 0
  br i1 %has_raised, label %keep, label %release
keep:
  call void @PyErr_Fetch(ptr @error_type, ptr @error_value, ptr @error_traceback)
  br label %release
release:
  call void @PyGILState_Release(i32 %gil)
  %result = select i1 %has_raised, i32 $interrupted, i32 0
  ret i32 %result
go_on:
  ret i32 0
}

; Hands the kept exception back to Python. The caller holds the GIL.
define void @raise_kept() {
  %type = atomicrmw xchg ptr @error_type, ptr null monotonic
  %value = atomicrmw xchg ptr @error_value, ptr null monotonic
  %traceback = atomicrmw xchg ptr @error_traceback, ptr null monotonic
  call void @PyErr_Restore(ptr %type, ptr %value, ptr %traceback)
  ret void
}
