"""A service of your own: several producers, one fleet, and events that leave only once they are stored."""

import asyncio
import random

from online_lvq import Fleet, GLVQClassifier, LVQDetector, to_json, warmup


async def sensor(key, readings, leaks):
    """Stands for whatever reads a socket, a serial port or an HTTP request."""
    noise = random.Random(key).gauss
    for second in range(500):
        flow = 25 if leaks and 400 <= second < 440 else 32
        await readings.put((key, {"water": {"flow": noise(flow, 0.5), "celsius": noise(60, 1)}}, second))


def take(fleet, batch):
    for key, x, t in batch:
        try:
            fleet.answer_one(key, x, t=t)
        except (TypeError, ValueError) as error:  # a bad reading has changed nothing
            print(f"skipped a reading of {key}: {error}")
    fleet.commit()


async def consume(fleet, readings):
    """One commit serves all that has come meanwhile. It waits for the disk, so it runs in a thread."""
    while True:
        batch = [await readings.get()]
        batch += [readings.get_nowait() for _ in range(readings.qsize())]
        await asyncio.to_thread(take, fleet, batch)
        for _ in batch:
            readings.task_done()


async def publish(events):
    while True:
        print(to_json(await events.get()))
        events.task_done()


async def main():
    readings, events = asyncio.Queue(200), asyncio.Queue()  # a full queue makes the producers wait
    loop = asyncio.get_running_loop()

    def on_event(event):  # it is called in the thread that commits
        loop.call_soon_threadsafe(events.put_nowait, event)

    settings = {"shared": True, "history": True, "detector": LVQDetector(), "on_event": on_event}
    with Fleet(GLVQClassifier(), path="pumps.db", **settings) as fleet:
        async with asyncio.TaskGroup() as tasks:
            workers = [tasks.create_task(consume(fleet, readings)), tasks.create_task(publish(events))]
            await asyncio.gather(*(sensor(f"pump-{i}", readings, leaks=i == 2) for i in (1, 2, 3)))
            await readings.join()
            await events.join()
            for worker in workers:
                worker.cancel()


if __name__ == "__main__":
    warmup()
    asyncio.run(main())
