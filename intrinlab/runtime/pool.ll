; The thread pool that runs parallel loops. threads.py fills in the placeholders and loads it.
;
; It uses only Python's own portable threads and locks, none of which needs the GIL. A loop is cut
; into one slice for each thread. A thread works through its own slice first, so that it sees the
; same data on every call, and then helps with the others. The caller works too, and never waits
; for a worker that has not begun.

%Slice = type { i64, i64, [112 x i8] }      ; the next turn to take, and where the slice stops
%Worker = type { i32, ptr }                 ; whether it sleeps, and the lock that it sleeps on

@wanted = global i32 1                      ; threads for each loop, the caller included
@started = global i32 0                     ; workers that exist
@busy = global i32 0, align 128             ; whether some caller owns the pool
@inside = global i32 0, align 128           ; workers that may be using the job
@open = global i32 0, align 128             ; whether the job may be joined
@generation = internal global i32 0         ; counts jobs
@task = internal global ptr null
@closure = internal global ptr null
@threads = internal global i32 0
@chunk = internal global i64 0
@slices = internal global [$max_threads x %Slice] zeroinitializer, align 128
@workers = internal global [$max_threads x %Worker] zeroinitializer, align 128

; These three are in interrupts.ll.
@job_status = external global i32
@job_polls = external global i32
declare i32 @poll_interrupt()

declare ptr @PyThread_allocate_lock()
declare i32 @PyThread_acquire_lock(ptr, i32)
declare i32 @PyThread_acquire_lock_timed(ptr, i64, i32)
declare void @PyThread_release_lock(ptr)
declare $long @PyThread_start_new_thread(ptr, ptr)

; Runs turns first to stop of a loop, and returns a status.
define i32 @parallel_for(ptr %task, ptr %closure, i64 %first, i64 %stop) {
entry:
  %wanted = load atomic i32, ptr @wanted monotonic, align 4
  %most = zext i32 %wanted to i64
  %end = call i64 @llvm.smax(i64 %stop, i64 %first)
  %turns = sub i64 %end, %first
  %useful = call i64 @llvm.smin(i64 %turns, i64 %most)
  %several = icmp sgt i64 %useful, 1
  br i1 %several, label %claim, label %alone
claim:
  %was_busy = atomicrmw xchg ptr @busy, i32 1 seq_cst
  %mine = icmp eq i32 %was_busy, 0
  br i1 %mine, label %share, label %alone
alone:
  %own_status = call i32 %task(ptr %closure, i64 %first, i64 %stop)
  ret i32 %own_status
share:
  %asked = trunc i64 %useful to i32
  %threads = call i32 @start_workers(i32 %asked)
  store ptr %task, ptr @task
  store ptr %closure, ptr @closure
  store atomic i32 %threads, ptr @threads monotonic, align 4
  store i32 0, ptr @job_status
  store i32 0, ptr @job_polls
  call void @cut(i64 %first, i64 %turns, i32 %threads)
  store atomic i32 1, ptr @open seq_cst, align 4
  atomicrmw add ptr @generation, i32 1 seq_cst
  call void @wake(i32 %threads)
  call void @work(i32 0)
  store atomic i32 0, ptr @open seq_cst, align 4
  call void @wait_for_workers()
  %status = load atomic i32, ptr @job_status seq_cst, align 4
  store atomic i32 0, ptr @busy seq_cst, align 4
  ret i32 %status
}

; Starts the workers that are missing, and returns how many threads can take part.
define internal i32 @start_workers(i32 %asked) {
entry:
  br label %check
check:
  %started = load i32, ptr @started
  %available = add i32 %started, 1
  %enough = icmp sge i32 %available, %asked
  br i1 %enough, label %done, label %start
start:
  %asleep = getelementptr %Worker, ptr @workers, i32 %available, i32 0
  %lock_field = getelementptr %Worker, ptr @workers, i32 %available, i32 1
  %lock = call ptr @held_lock()
  store i32 0, ptr %asleep
  store ptr %lock, ptr %lock_field
  %number = inttoptr i32 %available to ptr
  %thread = call $long @PyThread_start_new_thread(ptr @worker, ptr %number)
  %failed = icmp eq $long %thread, -1
  br i1 %failed, label %done, label %count
count:
  store i32 %available, ptr @started
  br label %check
done:
  %threads = call i32 @llvm.smin(i32 %available, i32 %asked)
  ret i32 %threads
}

define internal ptr @held_lock() {
  %lock = call ptr @PyThread_allocate_lock()
  call i32 @PyThread_acquire_lock(ptr %lock, i32 1)
  ret ptr %lock
}

define internal void @cut(i64 %first, i64 %turns, i32 %threads) {
entry:
  %count = zext i32 %threads to i64
  %share = udiv i64 %turns, %count
  %extra = urem i64 %turns, %count
  %sixteenth = lshr i64 %share, 4
  %chunk = call i64 @llvm.umax(i64 %sixteenth, i64 1)
  store i64 %chunk, ptr @chunk
  br label %slice
slice:
  %number = phi i64 [0, %entry], [%following, %slice]
  %start = phi i64 [%first, %entry], [%stop, %slice]
  %longer = icmp ult i64 %number, %extra
  %one_more = zext i1 %longer to i64
  %length = add i64 %share, %one_more
  %stop = add i64 %start, %length
  %next_field = getelementptr %Slice, ptr @slices, i64 %number, i32 0
  %stop_field = getelementptr %Slice, ptr @slices, i64 %number, i32 1
  store i64 %start, ptr %next_field
  store i64 %stop, ptr %stop_field
  %following = add i64 %number, 1
  %more = icmp ult i64 %following, %count
  br i1 %more, label %slice, label %done
done:
  ret void
}

define internal void @wake(i32 %threads) {
entry:
  br label %check
check:
  %number = phi i32 [1, %entry], [%following, %visit], [%following, %release]
  %more = icmp slt i32 %number, %threads
  br i1 %more, label %visit, label %done
visit:
  %following = add i32 %number, 1
  %asleep = getelementptr %Worker, ptr @workers, i32 %number, i32 0
  %was = atomicrmw xchg ptr %asleep, i32 0 seq_cst
  %sleeping = icmp ne i32 %was, 0
  br i1 %sleeping, label %release, label %check
release:
  %lock_field = getelementptr %Worker, ptr @workers, i32 %number, i32 1
  %lock = load ptr, ptr %lock_field
  call void @PyThread_release_lock(ptr %lock)
  br label %check
done:
  ret void
}

; Takes chunks from each slice in turn, starting with this thread's own.
define internal void @work(i32 %me) {
entry:
  %task = load ptr, ptr @task
  %closure = load ptr, ptr @closure
  %chunk = load i64, ptr @chunk
  %threads = load atomic i32, ptr @threads monotonic, align 4
  %invited = icmp slt i32 %me, %threads
  br i1 %invited, label %slice, label %done
slice:
  %visited = phi i32 [0, %entry], [%following, %empty]
  %ahead = add i32 %me, %visited
  %number = urem i32 %ahead, %threads
  %next_field = getelementptr %Slice, ptr @slices, i32 %number, i32 0
  %stop_field = getelementptr %Slice, ptr @slices, i32 %number, i32 1
  %stop = load i64, ptr %stop_field
  br label %take
take:
  %first = atomicrmw add ptr %next_field, i64 %chunk monotonic
  %got_some = icmp slt i64 %first, %stop
  %so_far = load atomic i32, ptr @job_status monotonic, align 4
  %all_is_well = icmp eq i32 %so_far, 0
  %goes_on = and i1 %got_some, %all_is_well
  br i1 %goes_on, label %run, label %empty
run:
  %end = add i64 %first, %chunk
  %last = call i64 @llvm.smin(i64 %end, i64 %stop)
  %status = call i32 %task(ptr %closure, i64 %first, i64 %last)
  %fine = icmp eq i32 %status, 0
  br i1 %fine, label %take, label %failed
failed:
  atomicrmw max ptr @job_status, i32 %status seq_cst
  br label %done
empty:
  %following = add i32 %visited, 1
  %more = icmp slt i32 %following, %threads
  br i1 %more, label %slice, label %done
done:
  ret void
}

; Spins for a while, and then naps, in case a worker is waiting for this very core.
define internal void @wait_for_workers() {
entry:
  br label %check
check:
  %spins = phi i64 [0, %entry], [%one_more, %spin], [%spins, %nap]
  %inside = load atomic i32, ptr @inside seq_cst, align 4
  %finished = icmp eq i32 %inside, 0
  br i1 %finished, label %done, label %wait
wait:
  %patient = icmp ult i64 %spins, $spins
  br i1 %patient, label %spin, label %nap
spin:
  $pause
  %one_more = add i64 %spins, 1
  br label %check
nap:
  %lock = load ptr, ptr @nap_lock
  call i32 @PyThread_acquire_lock_timed(ptr %lock, i64 20, i32 0)
  call void @poll_for_workers()
  br label %check
done:
  ret void
}

; Workers cannot see an interrupt. If they are asking for one, the caller looks on their behalf.
define internal void @poll_for_workers() {
entry:
  %polls = load atomic i32, ptr @job_polls monotonic, align 4
  %so_far = load atomic i32, ptr @job_status monotonic, align 4
  %are_asking = icmp ne i32 %polls, 0
  %all_is_well = icmp eq i32 %so_far, 0
  %looks = and i1 %are_asking, %all_is_well
  br i1 %looks, label %look, label %done
look:
  %status = call i32 @poll_interrupt()
  atomicrmw max ptr @job_status, i32 %status seq_cst
  br label %done
done:
  ret void
}

@nap_lock = internal global ptr null        ; always held, so that waiting for it is a timed sleep

; Called once on loading, and again in a forked child, which inherits no workers.
define void @reset() {
  %lock = call ptr @held_lock()
  store ptr %lock, ptr @nap_lock
  store i32 0, ptr @started
  store i32 0, ptr @inside
  store i32 0, ptr @open
  store i32 0, ptr @busy
  ret void
}

define internal void @worker(ptr %number) {
entry:
  %me = ptrtoint ptr %number to i32
  %asleep = getelementptr %Worker, ptr @workers, i32 %me, i32 0
  %lock_field = getelementptr %Worker, ptr @workers, i32 %me, i32 1
  %lock = load ptr, ptr %lock_field
  br label %join
join:
  ; Announcing itself before it looks keeps the caller from reusing the job under it.
  %seen = load atomic i32, ptr @generation seq_cst, align 4
  atomicrmw add ptr @inside, i32 1 seq_cst
  %open = load atomic i32, ptr @open seq_cst, align 4
  %is_open = icmp ne i32 %open, 0
  br i1 %is_open, label %help, label %leave
help:
  call void @work(i32 %me)
  br label %leave
leave:
  atomicrmw sub ptr @inside, i32 1 seq_cst
  %threads = load atomic i32, ptr @threads monotonic, align 4
  %in_use = icmp slt i32 %me, %threads
  br i1 %in_use, label %watch, label %doze
watch:
  %spins = phi i64 [0, %leave], [%one_more, %spin]
  %now = load atomic i32, ptr @generation seq_cst, align 4
  %changed = icmp ne i32 %now, %seen
  br i1 %changed, label %join, label %spin
spin:
  $pause
  %one_more = add i64 %spins, 1
  %patient = icmp ult i64 %spins, $spins
  br i1 %patient, label %watch, label %doze
doze:
  ; A job that came just before this flag was raised wakes nobody, so look once more.
  store atomic i32 1, ptr %asleep seq_cst, align 4
  %latest = load atomic i32, ptr @generation seq_cst, align 4
  %missed = icmp ne i32 %latest, %seen
  br i1 %missed, label %cancel, label %sleep
cancel:
  %was = atomicrmw xchg ptr %asleep, i32 0 seq_cst
  %being_woken = icmp eq i32 %was, 0
  br i1 %being_woken, label %sleep, label %join
sleep:
  call i32 @PyThread_acquire_lock(ptr %lock, i32 1)
  br label %join
}
