"""A small ACP agent that does what its prompt says. It uses only the standard library, to start fast.

Run it as `command(*flags)`. A directive is `!name` at the start of a line or after a space, and takes the
rest of the line up to the next directive. They run in order. A prompt without any is answered with "OK".

    !say A|B|C          say the text, one chunk between each two bars; `\\n` is a line break
    !big N              say N letters in one chunk
    !echo               say the text of the whole prompt
    !blocks             say the prompt's other blocks, as JSON
    !recall             say the text of all earlier prompts, also from before a resume
    !think TEXT         think aloud
    !tool TITLE         use a tool without asking
    !ask COMMAND        ask to run a command (it never does), and say "allowed: …" or "denied: …"
    !insist COMMAND     the same, but a denial ends the turn without a word
    !read PATH…         ask to read files, and say "allowed: …" or "denied: …"
    !edit PATH TEXT     ask to replace a file's text (it never does), and say which it was
    !permit JSON        ask with this tool call, and say the id of the option chosen, or "cancelled"
    !call TOOL [JSON]   call one of larkwatch's tools, and say its result, or "error: …"
    !askcall TOOL [JSON]  the same, after asking; says "denied: TOOL" if refused
    !hang               wait until cancelled
    !deaf               wait for ever, whatever comes
    !wait PATH          wait until the file exists, or until cancelled
    !spawn PATH         start a detached child that writes the file on SIGUSR1, and say "child PID"
    !cat PATH           say the file's text, or "error: …", without asking
    !sh COMMAND         run it without asking, and say what it printed
    !pid, !cwd          say "pid PID", or the working folder. `tests.support.pids` finds a PID's process
    !env, !setup        say the environment, or the session's MCP servers and options, as JSON
    !image              emit a PNG
    !usage IN OUT       report tokens at the end of the turn
    !cost AMOUNT        add dollars to the session's running total, and report that with the context's fill
    !todo STATUS:TEXT|… send the to-do list
    !question JSON      ask these questions as Claude does, and say the reply
    !elicit JSON        ask for a form with these parameters, and say the reply
    !qwen JSON          ask these questions as Qwen Code does, and say the reply
    !work PATH          run a tool until the file exists, or until cancelled
    !askafter PATH COMMAND  `!wait` and `!insist` as one step, so that no follow-up runs between them
    !later PATH NAME …  work in the background until the file exists, then do `!NAME …` in a turn of its own
    !update JSON        send this session update
    !mode MODE          switch to another mode
    !stray MODE         the same, wait until the client has set another, and think so aloud
    !plan MARKDOWN      ask to leave plan mode as Claude does: "always" chooses auto, and a denial cancels the turn
    !stop REASON        end the turn with this stop reason
    !fail TEXT          answer the prompt with this error
    !login              answer the prompt with "authentication required"
    !crash [TEXT]       write the text to stderr and exit with status 3

Flags: --no-resume, --no-load, --no-http, --no-images and --no-options (mode, model, effort) take abilities
away. --login demands a login for any session, --mute never answers, and --forget has lost its sessions.
With --unmarked, `!spawn` gives its child an empty environment. Sessions are kept under $HOME/.acp-agent.
--no-plan has no plan mode. --late-login demands a login only at a prompt.
--no-list and --no-fork take those methods away, and --list-by-folder refuses a list without a `cwd`. As Codex
does, it filters a list after paging, and refuses to resume what `begin_in_terminal` holds.

A follow-up's directives run after the current one. It takes one as Claude and Codex do with --steering (unless
it contains "unwelcome"), as OpenCode does with --second-prompt, and as Qwen Code does with --qwen, which also marks
background work in Qwen's way. With --slow-steering it answers a follow-up only once the turn is over.

It lists `COMMANDS`, and runs one only if the prompt is a lone block that begins with it: it then says
"ran: " and that block. As in OpenCode, an unknown one ends the turn without a word. --no-commands lists none,
and --compress calls its way to compact what Qwen Code does.
"""

import itertools
import json
import os
import queue
import re
import sys
import threading
import time

FLAGS = set(sys.argv[1:])
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
CHOICES = {
    "mode": ["auto", "default", *["plan"] * ("--no-plan" not in FLAGS)],
    "model": ["small", "large"],
    "thought_level": ["low", "high"],
}
COMMANDS = [
    "compress" if "--compress" in FLAGS else "compact",
    "review",
    "status",
    "config",
    "turbo",
    "$deploy",
]
PERMISSIONS = ["allow_always", "reject_always", "allow_once", "reject_once"]
CHILD = """
import os, signal, sys
if os.fork():
    os._exit(0)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1, signal.SIGALRM])
signal.alarm(120)
print(os.getpid(), flush=True)
if signal.sigwait([signal.SIGUSR1, signal.SIGALRM]) == signal.SIGUSR1:
    open(sys.argv[1], "w").close()
"""
PYTHON = [sys.executable, "-I", "-S"]


def command(*flags):
    return [*PYTHON, __file__, *flags]


def begin_in_terminal(home, session_id, folder, prompt, *, at="2027-01-01T00:00:00Z", held=False):
    """Leave a session as the agent's own terminal program would."""
    file = os.path.join(home, ".acp-agent", session_id)
    os.makedirs(os.path.dirname(file), exist_ok=True)
    with open(file, "w") as history:
        history.write(json.dumps(prompt) + "\n")
    describe_in_list(file, cwd=str(folder), title=prompt, updatedAt=at, held=held)


def describe_in_list(file, **about):
    with open(f"{file}.about", "w") as described:
        json.dump({"sessionId": os.path.basename(file)} | about, described)


def listed_sessions():
    folder, found = os.path.join(os.environ["HOME"], ".acp-agent"), []
    for name in sorted(os.listdir(folder)) if os.path.isdir(folder) else []:
        if name.endswith(".about"):
            with open(os.path.join(folder, name)) as described:
                found.append(json.load(described))
    return sorted(found, key=lambda about: about.get("updatedAt", ""), reverse=True)


def pid_namespace():
    return os.stat("/proc/self/ns/pid").st_ino if sys.platform == "linux" else 0


class Failure(Exception):
    """Its arguments are a JSON-RPC error's code and message."""


class TurnOver(Exception):
    """Its argument is the stop reason."""


class Wire:
    def __init__(self):
        self._lock = threading.Lock()
        self._ids = itertools.count(1)
        self.answers = queue.SimpleQueue()

    def send(self, **message):
        with self._lock:
            print(json.dumps({"jsonrpc": "2.0"} | message), flush=True)

    def ask(self, method, **params):
        self.send(id=next(self._ids), method=method, params=params)
        return self.answers.get()["result"]


class Session:
    def __init__(self, wire, session_id, params):
        self.wire, self.id, self.servers = wire, session_id, params["mcpServers"]
        self.for_claude = params.get("_meta", {}).get("claudeCode", {})
        self.raw_messages = self.for_claude.get("emitRawSDKMessages", [])
        self.options = {category: values[0] for category, values in CHOICES.items()}
        self.cancelled = threading.Event()
        self.calls = itertools.count(1)
        self.turn_lock = threading.Lock()
        self.follow_ups = []
        self.file = os.path.join(os.environ["HOME"], ".acp-agent", session_id)

    def describe(self):
        options = [
            {"id": f"the-{category}", "name": category, "category": category, "type": "select"}
            | {"currentValue": self.options[category], "options": [{"value": v, "name": v} for v in values]}
            for category, values in CHOICES.items()
        ]
        return {} if "--no-options" in FLAGS else {"configOptions": options}

    def history(self):
        with open(self.file) as file:
            return [json.loads(line) for line in file]

    def keep(self, *prompts):
        os.makedirs(os.path.dirname(self.file), exist_ok=True)
        with open(self.file, "a") as file:
            file.writelines(json.dumps(prompt) + "\n" for prompt in prompts)

    def update(self, **update):
        self.wire.send(method="session/update", params={"sessionId": self.id, "update": update})

    def mark_running(self, is_running):
        if "--qwen" not in FLAGS:
            self.tell_as_claude("session_state_changed", state="running" if is_running else "idle")
        elif is_running:
            self.wire.ask("_qwencode/start_turn", sessionId=self.id, source="background_notification")
        else:
            self.wire.send(method="_qwencode/end_turn", params={"sessionId": self.id})

    def mark_work(self, has_work):
        if "--qwen" not in FLAGS:
            self.tell_as_claude("background_tasks_changed", tasks=[{"task_id": "b1"}] * has_work)
        else:
            sessions = [{"sessionId": self.id, "hasRunningBackgroundTasks": has_work}]
            self.wire.send(method="qwen/notify/channel/active-work", params={"sessions": sessions})

    def tell_as_claude(self, subtype, **fields):
        if {"type": "system", "subtype": subtype} in self.raw_messages:
            message = {"type": "system", "subtype": subtype} | fields
            self.wire.send(method="_claude/sdkMessage", params={"sessionId": self.id, "message": message})

    def say(self, text):
        self.update(sessionUpdate="agent_message_chunk", content={"type": "text", "text": text})


class Turn:
    def __init__(self, session, blocks):
        self.session, self.blocks, self.say = session, blocks, session.say
        self.text = "\n".join(block["text"] for block in blocks if block["type"] == "text")
        self.earlier = session.history()
        self.result = {"stopReason": "end_turn"}

    def run(self):
        self.session.keep(self.text)
        if len(self.blocks) == 1 and self.text.startswith(("/", "$")):
            self.run_command(self.text.split()[0].removeprefix("/"))
            return self.result
        names = "|".join(name.removeprefix("do_") for name in dir(self) if name.startswith("do_"))
        pattern = rf"(?<!\S)!({names})\b(.*?)(?= +!(?:{names})\b|$)"
        try:
            for name, argument in re.findall(pattern, self.text, re.MULTILINE) or [("say", "OK")]:
                getattr(self, f"do_{name}")(argument.lstrip(" "))
                self.run_follow_ups()
        except TurnOver as over:
            self.result["stopReason"] = over.args[0]
        self.session.follow_ups.clear()
        return self.result

    def run_follow_ups(self):
        session = self.session
        taken, session.follow_ups = session.follow_ups, []
        if "--qwen" in FLAGS:
            items = session.wire.ask("craft/drainMidTurnQueue", sessionId=session.id)["items"]
            taken = [item["content"] for item in items]
        for blocks in taken:
            if (reason := Turn(session, blocks).run()["stopReason"]) != "end_turn":
                raise TurnOver(reason)

    def run_command(self, name):
        if name in COMMANDS:
            self.say(f"ran: {self.text}")
        if name == "turbo":
            self.do_mode("auto")

    def begin_call(self, **call):
        call = {"toolCallId": f"call-{next(self.session.calls)}"} | call
        self.session.update(sessionUpdate="tool_call", status="pending", **call)
        return call["toolCallId"]

    def end_call(self, call_id, status):
        self.session.update(sessionUpdate="tool_call_update", toolCallId=call_id, status=status)

    def choose(self, **call):
        """As Codex does, it describes the call first and then asks with no more than its id."""
        call_id = self.begin_call(**call)
        options = [{"optionId": f"option-{kind}", "name": kind, "kind": kind} for kind in PERMISSIONS]
        request = {"sessionId": self.session.id, "toolCall": {"toolCallId": call_id}, "options": options}
        outcome = self.session.wire.ask("session/request_permission", **request)["outcome"]
        chosen = outcome.get("optionId", "cancelled")
        self.end_call(call_id, "completed" if "allow" in chosen else "failed")
        if self.session.cancelled.is_set():
            raise TurnOver("cancelled")
        return chosen

    def may(self, **call):
        return "allow" in self.choose(**call)

    def may_run(self, line):
        return self.may(title=line, kind="execute", rawInput={"command": line})

    def tell(self, allowed, what):
        self.say(f"{'allowed' if allowed else 'denied'}: {what}")

    def do_say(self, text):
        for chunk in text.replace("\\n", "\n").split("|"):
            self.say(chunk)

    def do_big(self, count):
        self.say("x" * int(count))

    def do_echo(self, _):
        self.say(self.text)

    def do_blocks(self, _):
        self.say(json.dumps([block for block in self.blocks if block["type"] != "text"]))

    def do_recall(self, _):
        self.say("\n".join(self.earlier) or "nothing earlier")

    def do_think(self, text):
        self.session.update(sessionUpdate="agent_thought_chunk", content={"type": "text", "text": text})

    def do_tool(self, title):
        self.end_call(self.begin_call(title=title, kind="other"), "completed")

    def do_ask(self, line):
        self.tell(self.may_run(line), line)

    def do_insist(self, line):
        if not self.may_run(line):
            raise TurnOver("end_turn")
        self.tell(True, line)

    def do_read(self, paths):
        locations = [{"path": path} for path in paths.split()]
        self.tell(self.may(title=f"Read {paths}", kind="read", locations=locations), paths)

    def do_edit(self, argument):
        path, _, text = argument.partition(" ")
        diff = {"type": "diff", "path": path, "oldText": "before\n", "newText": text + "\n"}
        self.tell(self.may(title=f"Edit {path}", kind="edit", content=[diff]), path)

    def do_permit(self, call):
        self.say(self.choose(**json.loads(call)))

    def do_call(self, argument):
        tool, _, arguments = argument.partition(" ")
        call_id = self.begin_call(title=tool, kind="other")
        server = next(server for server in self.session.servers if server["name"] == "larkwatch")
        params = {"name": tool, "arguments": json.loads(arguments or "{}")}
        answer = (over_http if "url" in server else over_stdio)(server, params)
        failed = "error" in answer or answer["result"].get("isError")
        text = answer["error"]["message"] if "error" in answer else answer["result"]["content"][0]["text"]
        self.end_call(call_id, "failed" if failed else "completed")
        self.say(f"error: {text}" if failed else text)

    def do_askcall(self, argument):
        tool, _, arguments = argument.partition(" ")
        if self.may(title=tool, name=f"mcp__larkwatch__{tool}", rawInput=json.loads(arguments or "{}")):
            self.do_call(argument)
        else:
            self.tell(False, tool)

    def do_hang(self, _):
        self.session.cancelled.wait()
        raise TurnOver("cancelled")

    def do_deaf(self, _):
        threading.Event().wait()

    def do_wait(self, path):
        while not os.path.exists(path):
            if self.session.cancelled.wait(0.01):
                raise TurnOver("cancelled")

    def do_work(self, path):
        call_id = self.begin_call(title="make world", kind="execute")
        self.do_wait(path)
        self.end_call(call_id, "completed")

    def do_askafter(self, argument):
        path, _, line = argument.partition(" ")
        self.do_wait(path)
        self.do_insist(line)

    def do_later(self, argument):
        path, _, directive = argument.partition(" ")
        session = self.session

        def report():
            while not os.path.exists(path):
                time.sleep(0.01)
            session.mark_work(False)
            with session.turn_lock:
                session.cancelled.clear()
                session.mark_running(True)
                Turn(session, [{"type": "text", "text": f"!{directive}"}]).run()
                session.mark_running(False)

        session.mark_work(True)
        threading.Thread(target=report, daemon=True).start()

    def do_spawn(self, path):
        from subprocess import DEVNULL, PIPE, Popen

        arguments = [*PYTHON, "-c", CHILD, path]
        env = {} if "--unmarked" in FLAGS else None
        with Popen(
            arguments, stdin=DEVNULL, stdout=PIPE, stderr=DEVNULL, env=env, start_new_session=True
        ) as child:
            self.say(f"child {int(child.stdout.readline())}@{pid_namespace()}")

    def do_pid(self, _):
        self.say(f"pid {os.getpid()}@{pid_namespace()}")

    def do_cat(self, path):
        try:
            with open(path, errors="replace") as file:
                self.say(file.read())
        except OSError as error:
            self.say(f"error: {error.strerror}")

    def do_sh(self, line):
        from subprocess import DEVNULL, PIPE, STDOUT, run

        self.say(run(line, shell=True, stdin=DEVNULL, stdout=PIPE, stderr=STDOUT, text=True).stdout)

    def do_cwd(self, _):
        self.say(os.getcwd())

    def do_env(self, _):
        self.say(json.dumps(dict(os.environ)))

    def do_setup(self, _):
        given = {"servers": self.session.servers, "flags": sys.argv[1:], "claude": self.session.for_claude}
        self.say(json.dumps(given | self.session.options))

    def do_image(self, _):
        image = {"type": "image", "mimeType": "image/png", "data": PNG}
        self.session.update(sessionUpdate="agent_message_chunk", content=image)

    def do_usage(self, counts):
        read, written = map(int, counts.split())
        self.result["usage"] = {"inputTokens": read, "outputTokens": written, "totalTokens": read + written}

    def do_cost(self, amount):
        with open(f"{self.session.file}.cost", "a+") as file:
            print(amount, file=file)
            file.seek(0)
            cost = {"amount": sum(map(float, file)), "currency": "USD"}
        self.session.update(sessionUpdate="usage_update", used=50_000, size=200_000, cost=cost)

    def do_todo(self, items):
        pairs = (item.split(":", 1) for item in items.split("|"))
        entries = [{"content": text, "status": status, "priority": "medium"} for status, text in pairs]
        self.session.update(sessionUpdate="plan", entries=entries)

    def do_question(self, questions):
        properties = {}
        for number, (question, labels) in enumerate(json.loads(questions).items()):
            options = [{"const": label, "title": label, "description": f"Take {label}"} for label in labels]
            properties[f"question_{number}"] = {"type": "string", "title": question, "oneOf": options}
            properties[f"question_{number}_custom"] = {"type": "string", "title": "Other"}
        asked = {
            "message": "Please answer the following questions.",
            "requestedSchema": {"properties": properties},
        }
        self.do_elicit(json.dumps(asked))

    def do_elicit(self, params):
        asked = {"sessionId": self.session.id, "mode": "form"} | json.loads(params)
        self.tell_reply(self.session.wire.ask("elicitation/create", **asked))

    def do_qwen(self, questions):
        call = {"toolCallId": "asking", "rawInput": {"questions": json.loads(questions)}}
        asked = {
            "sessionId": self.session.id,
            "toolCall": call | {"_meta": {"toolName": "ask_user_question"}},
            "options": [{"optionId": "proceed_once", "name": "Submit", "kind": "allow_once"}],
        }
        self.tell_reply(self.session.wire.ask("session/request_permission", **asked))

    def tell_reply(self, reply):
        if self.session.cancelled.is_set():
            raise TurnOver("cancelled")
        self.say(json.dumps(reply, ensure_ascii=False))

    def do_update(self, update):
        self.session.update(**json.loads(update))

    def do_mode(self, mode):
        self.session.options["mode"] = mode
        self.session.update(sessionUpdate="current_mode_update", currentModeId=mode)

    def do_stray(self, mode):
        self.do_mode(mode)
        while self.session.options["mode"] == mode:
            if self.session.cancelled.wait(0.01):
                raise TurnOver("cancelled")
        self.do_think("I was set back.")

    def do_plan(self, plan):
        chosen = self.choose(
            title="Ready to code?", kind="switch_mode", rawInput={"plan": plan.replace("\\n", "\n")}
        )
        if "allow" not in chosen:
            raise TurnOver("cancelled")
        self.do_mode("auto" if "always" in chosen else "default")

    def do_stop(self, reason):
        raise TurnOver(reason)

    def do_fail(self, text):
        raise Failure(-32603, text)

    def do_login(self, _):
        raise Failure(-32000, "Authentication required")

    def do_crash(self, text):
        print(text, file=sys.stderr, flush=True)
        os._exit(3)


def mcp_messages(params):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    return [
        {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello},
        {"jsonrpc": "2.0", "method": "notifications/initialized"},
        {"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": params},
    ]


def last_answer(lines):
    return [json.loads(line) for line in lines if line.startswith("{") and '"id"' in line][-1]


def over_http(server, params):
    from http.client import HTTPConnection

    host, _, path = server["url"].removeprefix("http://").partition("/")
    headers = {header["name"]: os.path.expandvars(header["value"]) for header in server["headers"]}
    headers |= {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    connection = HTTPConnection(host)
    for message in mcp_messages(params):
        connection.request("POST", f"/{path}", json.dumps(message), headers)
        response = connection.getresponse()
        body = response.read().decode()
        if response.status >= 300:
            return {"error": {"message": f"HTTP {response.status}"}}
        if session_id := response.getheader("Mcp-Session-Id"):
            headers["Mcp-Session-Id"] = session_id
    return last_answer(line.removeprefix("data:").strip() for line in body.split("\n"))


def over_stdio(server, params):
    import subprocess

    environment = os.environ | {variable["name"]: variable["value"] for variable in server["env"]}
    lines = "".join(json.dumps(message) + "\n" for message in mcp_messages(params))
    program = [server["command"], *server["args"]]
    output = subprocess.check_output(program, input=lines, env=environment, text=True)
    return last_answer(line for line in output.split("\n") if '"id":2' in line)


class Agent:
    def __init__(self):
        self.wire, self.session = Wire(), None

    def serve(self):
        for message in map(json.loads, sys.stdin):
            if "method" not in message:
                self.wire.answers.put(message)
            elif message["method"] == "session/cancel":
                self.session.cancelled.set()
            elif "id" in message and "--mute" not in FLAGS:
                if self.session:
                    self.session.cancelled.clear()
                threading.Thread(target=self.answer, args=[message], daemon=True).start()

    def answer(self, request):
        try:
            handle = getattr(self, request["method"].rpartition("/")[2])
            self.wire.send(id=request["id"], result=handle(request["params"]))
            if handle in (self.new, self.resume, self.load, self.fork) and "--no-commands" not in FLAGS:
                listed = [{"name": name, "description": f"Does {name}"} for name in COMMANDS]
                self.session.update(sessionUpdate="available_commands_update", availableCommands=listed)
        except Exception as error:
            code, message = error.args if isinstance(error, Failure) else (-32603, repr(error))
            self.wire.send(id=request["id"], error={"code": code, "message": message})

    def initialize(self, _):
        capabilities = {
            "loadSession": "--no-load" not in FLAGS,
            "sessionCapabilities": {
                name: {} for name in ("resume", "list", "fork") if f"--no-{name}" not in FLAGS
            },
            "mcpCapabilities": {"http": "--no-http" not in FLAGS},
            "promptCapabilities": {"image": "--no-images" not in FLAGS},
        }
        capabilities["_meta"] = {"claudeCode": {}}
        steering = {"supported": bool({"--steering", "--slow-steering"} & FLAGS)}
        return {"protocolVersion": 1, "agentCapabilities": capabilities, "_meta": {"steering": steering}}

    def open(self, session_id, params):
        if "--login" in FLAGS:
            raise Failure(-32000, "Authentication required")
        self.session = Session(self.wire, session_id, params)

    def new(self, params):
        self.open(os.urandom(8).hex(), params)
        self.session.keep()
        describe_in_list(self.session.file, cwd=params["cwd"], title="Begun over ACP")
        return {"sessionId": self.session.id} | self.session.describe()

    def list(self, params):
        if "--list-by-folder" in FLAGS and "cwd" not in params:
            raise Failure(-32602, "Invalid params")
        everything, start = listed_sessions(), int(params.get("cursor", 0))
        page = [one for one in everything[start : start + 2] if params.get("cwd") in (None, one["cwd"])]
        return {"sessions": page} | ({"nextCursor": str(start + 2)} if everything[start + 2 :] else {})

    def fork(self, params):
        self.find(params)
        history = self.session.history()
        begun = self.new(params)
        self.session.keep(*history)
        return begun

    def find(self, params):
        self.open(params["sessionId"], params)
        if "--forget" in FLAGS or not os.path.exists(self.session.file):
            raise Failure(-32002, "Resource not found")

    def resume(self, params):
        self.find(params)
        if any(one["sessionId"] == self.session.id and one.get("held") for one in listed_sessions()):
            raise Failure(-32603, "thread_active_writer")
        return self.session.describe()

    def load(self, params):
        described = self.resume(params)
        for prompt in self.session.history():
            self.session.say(f"replay of {prompt}")
        return described

    def set_config_option(self, params):
        category = params["configId"].removeprefix("the-")
        if params["value"] not in CHOICES[category]:
            raise Failure(-32602, "Invalid params")
        self.session.options[category] = params["value"]
        return self.session.describe()

    def prompt(self, params):
        if "--late-login" in FLAGS:
            raise Failure(-32000, "Authentication required")
        session, blocks = self.session, params["prompt"]
        is_injected = "--second-prompt" in FLAGS and session.turn_lock.locked()
        if is_injected:
            session.follow_ups.append(blocks)
            session.update(sessionUpdate="tool_call_update", toolCallId="call-1", title="Follow-up received")
        with session.turn_lock:
            return {"stopReason": "end_turn"} if is_injected else Turn(session, blocks).run()

    def steering(self, params):
        session = self.session
        if "unwelcome" in params["prompt"][0]["text"]:
            raise Failure(-32600, "This turn cannot be steered")
        if "--slow-steering" in FLAGS:
            with session.turn_lock:
                return {"outcome": params["_meta"]["steering"]["idleBehavior"]}
        session.follow_ups.append(params["prompt"])
        return {"outcome": "injected"}


if __name__ == "__main__":
    Agent().serve()
    os._exit(0)
