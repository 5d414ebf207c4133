# Threads. A step is a list of passes, and a pass is tasks that may run in any order.
#
# Each worker has a home range of each pass's tasks, so the same weights return to the same cache,
# and steals from the others once that is done. Workers wait for tasks to finish, never for one
# another: one that has lost its core holds nobody up unless it is in the middle of a task.

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.pyport cimport PY_SSIZE_T_MAX
from cpython.ref cimport PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.math cimport sqrt
from libc.stdlib cimport free
from posix.stdlib cimport posix_memalign

# Costs are rough counts of multiply-adds at a matrix product's pace, some 4e10 a second.
cdef double COST_BETWEEN_SIGNALS = 2e9
cdef double COST_OF_A_THREAD = 4e6
cdef double COST_OF_A_BARRIER = 4e4  # for each thread that takes part

cdef enum:
    PAGE = 4096  # bytes between two threads' scratch memory, as a prefetcher may run on so far


cdef class Pass:
    """One operation on arrays that the caller owns."""

    cdef Py_ssize_t tasks
    cdef double cost  # of all the tasks together
    cdef Py_ssize_t scratch_floats
    cdef bint overlaps  # it may start before the pass before it has finished

    cdef void divide(self, int threads) noexcept:
        """A chance to choose `tasks` anew, in a way that cannot change the result."""

    cdef void run(self, Py_ssize_t task, int64_t step, float* scratch) noexcept nogil:
        pass


@cython.final
cdef class Program:
    """The passes of a step, and the number of the next step."""

    cdef tuple passes
    cdef int64_t step

    def __init__(self, passes, first_step=0):
        self.passes = tuple([<Pass?>each for each in passes])
        self.step = first_step


cdef struct Shift:
    # What the workers do between their start and their end: these tasks of these steps.
    PyObject** passes
    Py_ssize_t pass_count, first_task, stop_task
    int64_t first_step, stop_step
    Worker* workers
    int worker_count

cdef struct Worker:
    # Tickets number the tasks of a whole shift in order, so no counter is ever reset.
    int64_t next_ticket
    char[2 * CACHE_LINE] apart
    int64_t finished  # the first worker's counts for all
    char[2 * CACHE_LINE] also_apart
    Shift* shift
    float* scratch
    Errand errand
    char[2 * CACHE_LINE] from_the_next


cdef inline int64_t claim(Worker* owner, int64_t first, int64_t stop) noexcept nogil:
    """The next ticket of a home range, or -1."""
    cdef int64_t seen, ticket
    while True:
        seen = load_acquire(&owner.next_ticket)
        ticket = max(seen, first)
        if ticket >= stop:
            return -1
        if replace_if(&owner.next_ticket, seen, ticket + 1):
            return ticket


cdef int64_t take_part(Worker* worker, Pass job, int64_t step, int64_t issued) noexcept nogil:
    """Run tasks until none is left to claim, and return how many the pass has."""
    cdef Shift* shift = worker.shift
    cdef int64_t tasks = min(job.tasks, shift.stop_task) - shift.first_task
    cdef int64_t done = 0, count = shift.worker_count, turn, owner, first, stop, ticket
    if not job.overlaps:
        wait_until(&shift.workers.finished, issued)
    for turn in range(count):
        owner = (worker - shift.workers + turn) % count
        first, stop = issued + tasks * owner // count, issued + tasks * (owner + 1) // count
        while (ticket := claim(&shift.workers[owner], first, stop)) >= 0:
            job.run(shift.first_task + ticket - issued, step, worker.scratch)
            done += 1
    if done:
        add_release(&shift.workers.finished, done)
    return tasks


cdef void work(void* argument) noexcept nogil:
    cdef Worker* worker = <Worker*>argument
    cdef Shift* shift = worker.shift
    cdef int64_t step, issued = 0
    cdef Py_ssize_t i
    cdef unsigned mode = float_mode()
    set_float_mode(mode | FLUSH_SUBNORMALS)
    for step in range(shift.first_step, shift.stop_step):
        for i in range(shift.pass_count):
            issued += take_part(worker, <Pass>shift.passes[i], step, issued)
    set_float_mode(mode)


cdef void run_shift(Shift* shift) noexcept nogil:
    """The caller is the first worker. If a helper is late or missing, others steal its tasks."""
    cdef Worker* workers = shift.workers
    cdef int i, seat = 0
    for i in range(1, shift.worker_count):
        workers[i].errand = Errand(work, &workers[i], NULL, 0)
        seat = offer(&workers[i].errand, seat)
    work(workers)
    for i in range(1, shift.worker_count):
        conclude(&workers[i].errand)


@cython.final
cdef class Team:
    """At most `threads` threads, divided among the callers that use it at the same time."""

    cdef int threads
    cdef int64_t callers

    def __init__(self, int threads):
        self.threads = threads

    def advance(self, Program program not None, int64_t steps):
        """Take a program's next steps. A signal interrupts it between two of them."""
        cdef double cost = sum([(<Pass>job).cost for job in program.passes])
        cdef int64_t count, stop = program.step + steps
        cdef Shift shift
        shift.first_task, shift.stop_task = 0, PY_SSIZE_T_MAX
        while program.step < stop:
            # This many minimise cost / threads + barriers × threads.
            threads = self.share(sqrt(cost / (COST_OF_A_BARRIER * len(program.passes))))
            count = min(stop - program.step, 1 + <int64_t>(threads * COST_BETWEEN_SIGNALS / cost))
            shift.first_step, shift.stop_step = program.step, program.step + count
            threads = <int>max(1, min(threads, count * cost / COST_OF_A_THREAD))
            for job in program.passes:
                (<Pass>job).divide(threads)
            self.launch(&shift, program.passes, threads)
            program.step += count
            PyErr_CheckSignals()

    def complete(self, Pass job not None, int64_t step=0):
        """Run one pass of any length. A signal interrupts it between two tasks."""
        cdef Shift shift
        shift.first_step, shift.stop_step, shift.stop_task = step, step + 1, 0
        job.divide(self.share(job.cost / COST_OF_A_THREAD))
        while shift.stop_task < job.tasks:
            threads = self.share(min(job.tasks, job.cost / COST_OF_A_THREAD))
            shift.first_task = shift.stop_task
            shift.stop_task += threads * (1 + int(job.tasks * COST_BETWEEN_SIGNALS / job.cost))
            self.launch(&shift, (job,), threads)
            PyErr_CheckSignals()

    cdef int share(self, double worthwhile):
        return <int>max(1, min(worthwhile, self.threads // (load_acquire(&self.callers) + 1)))

    cdef launch(self, Shift* shift, tuple passes, int count):
        cdef int i
        cdef Py_ssize_t floats = max([(<Pass>job).scratch_floats for job in passes])
        cdef Py_ssize_t each = CACHE_LINE * ceil_div(floats, FLOATS_PER_LINE) + PAGE
        cdef char* memory
        if posix_memalign(<void**>&memory, CACHE_LINE, count * (each + sizeof(Worker))):
            raise MemoryError
        shift.passes, shift.pass_count = PySequence_Fast_ITEMS(passes), len(passes)
        shift.workers, shift.worker_count = <Worker*>(memory + count * each), count
        memset(shift.workers, 0, count * sizeof(Worker))
        for i in range(count):
            shift.workers[i].shift, shift.workers[i].scratch = shift, <float*>(memory + i * each)
        add_release(&self.callers, 1)
        with nogil:
            run_shift(shift)
        add_release(&self.callers, -1)
        free(memory)
