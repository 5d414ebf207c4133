# From frames to clips. A task owns a panel of classes and takes the rows in order, so each sum is
# the same however the frames were batched.


@cython.final
cdef class Pool(Pass):
    """Adds each row's probabilities to its clip's `confidence`, and its winner to its `votes`."""

    cdef const float[:, :, ::1] probabilities
    cdef const int[::1] winners
    cdef const int[:, ::1] clips
    cdef double[:, ::1] confidence, votes

    def __init__(self, probabilities, winners, clips, confidence, votes):
        self.probabilities, self.winners, self.clips = probabilities, winners, clips
        self.confidence, self.votes = confidence, votes
        self.tasks = len(probabilities)
        self.cost = 20 * probabilities.size

    cdef void run(self, Py_ssize_t task, int64_t step, float* scratch) noexcept nogil:
        cdef Py_ssize_t row, lane, clip, first = task * PANEL
        cdef Py_ssize_t classes = min(PANEL, self.confidence.shape[1] - first)
        for row in range(self.clips.shape[0]):
            clip = self.clips[row, 0]
            if clip < 0:
                continue
            for lane in range(classes):
                self.confidence[clip, first + lane] += self.probabilities[task, row, lane]
            if first <= self.winners[row] < first + classes:
                self.votes[clip, self.winners[row]] += 1
