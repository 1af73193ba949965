"""Never stops taking from two long linked queues, and adding to them."""

import time


class Job:
    def __init__(self, following):
        self.following = following


NEXT_JOB, BACKLOG = Job(None), Job(Job(None))


def serve():
    global NEXT_JOB
    tails = [NEXT_JOB, BACKLOG.following]
    for _ in range(20_000):
        NEXT_JOB, BACKLOG.following = Job(NEXT_JOB), Job(BACKLOG.following)
    print("ready", flush=True)
    while True:
        for i in range(2):
            tails[i].following = tails[i] = Job(None)
        NEXT_JOB, BACKLOG.following = NEXT_JOB.following, BACKLOG.following.following
        time.sleep(0.001)


serve()
