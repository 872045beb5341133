"""An ACP agent for `replay.py`. It implements a task by applying one commit, and approves each review.

usage: agent.py COMMIT
"""

import json
import subprocess
import sys
import uuid
from typing import Any


def send_message(**fields: Any) -> None:
    print(json.dumps({"jsonrpc": "2.0", **fields}), flush=True)


def run_turn(prompt: str, commit: str) -> str:
    if prompt.startswith("# Review of task "):
        return json.dumps({"verdict": "approve", "findings": []})
    if "# Task ID: " in prompt:
        diff = ["git", "diff", "--name-only", "--no-renames", "-z", f"{commit}^", commit]
        restore = ["git", "--literal-pathspecs", "restore", f"--source={commit}"]
        paths = subprocess.check_output(diff)
        subprocess.run([*restore, "--pathspec-from-file=-", "--pathspec-file-nul"], input=paths, check=True)
    else:
        subprocess.run(["cyclopsctl", "handover", "advance", "1"], stdout=subprocess.DEVNULL, check=True)
    return "Done."


def main() -> None:
    for line in sys.stdin:
        request = json.loads(line)
        if "id" not in request:
            continue
        result: dict[str, Any] = {}
        match request["method"]:
            case "initialize":
                result = {"protocolVersion": 1, "agentCapabilities": {}}
            case "session/new":
                result = {"sessionId": uuid.uuid4().hex}
            case "session/prompt":
                params = request["params"]
                content = {"type": "text", "text": run_turn(params["prompt"][0]["text"], sys.argv[1])}
                update = {"sessionUpdate": "agent_message_chunk", "content": content}
                send_message(method="session/update", params={"sessionId": params["sessionId"], "update": update})
                result = {"stopReason": "end_turn"}
        send_message(id=request["id"], result=result)


if __name__ == "__main__":
    main()
