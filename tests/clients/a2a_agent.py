"""The example's server, with an agent that holds each task, and asks a question if it is told to."""

import asyncio
import runpy
import sys
from pathlib import Path

from a2a.helpers import new_task_from_user_message, new_text_part
from a2a.server.tasks import TaskUpdater

example = runpy.run_path(Path(__file__).parents[2] / "examples" / "a2a" / "outside_agent.py")
port, token, folder = int(sys.argv[1]), sys.argv[2], Path(sys.argv[3])


def note(line):
    with (folder / "notes").open("a") as notes:
        print(line, file=notes)


class Patient(example["AgentExecutor"]):
    async def execute(self, context, event_queue):
        if not context.current_task:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
        task, text = TaskUpdater(event_queue, context.task_id, context.context_id), context.get_user_input()
        note(f"began {text}")
        if text == "ask":
            return await task.requires_input(task.new_agent_message([new_text_part("Which one?")]))
        await task.start_work()
        while not (folder / text).exists():
            await asyncio.sleep(0.05)
        await task.add_artifact([new_text_part("Did ")], artifact_id="a")
        await task.add_artifact([new_text_part(text)], artifact_id="a", append=True, last_chunk=True)
        return await task.complete()

    async def cancel(self, context, event_queue):
        note(f"cancelled {context.current_task.history[0].parts[0].text}")
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


example["serve"](Patient(), port, token)
