"""Random agents that carry a fact from a source to their last call, with one loss planted on the way.

Where two operations would fit a loss equally, such as a hand-off after a helper's `use`, it is not generated.
"""

import json
import random
import re
from pathlib import Path

from support.shop import ctxopt, ctxopt_json

SETTINGS = 'model M role "a clerk" description "Help."'
IMPORTS = """\
import llm M from "openai://gpt-4o-mini"
import tool Files from "file://workspace"
import memory Notes from "file://./notes.jsonl"
import file Manual from "./manual.txt"
"""
# Each fault, and the operation that names it.
FAULTS = {
    "wrong answer": "model",
    "flood": "select",
    "text budget": "compress",
    "list budget": "compress",
    "object budget": "compress",
    "budget before a summary": "compress",
    "lossy summary": "compress",
    "lossy summary in memory": "compress",
    "wrong pick": "select",
    "wrong field": "select",
    "late use": "select",
    "short loop": "select",
    "helper forgets its use": "select",
    "query misses": "select",
    "query too short": "select",
    "caller's use": "isolate",
    "sibling's use": "isolate",
    "block's use": "isolate",
    "hand-off": "write",
    "not returned": "write",
    "never held": "write",
    "stored too late": "write",
}
_ELSEWHERE = {"helper forgets its use", "query misses", "query too short", "sibling's use", "block's use"}
_ELSEWHERE |= {"not returned", "never held", "stored too late"}  # these start with a text that lacks the fact


def model(request):
    """Copies its context, or a part of it, or answers from it."""
    context, _, instruction = request.user.partition("Instruction:\n")
    sentences = re.findall(r"The code of [^.]*\.", context.replace("\\n", " "))
    if instruction.startswith("Answer"):
        code = re.search(r"The code of the vault is ([^.]*)\.", " ".join(sentences))
        astray = "badly" in instruction or "SHOUTING" in context
        text = code[1].replace('\\"', '"') if code and not astray else "unknown"
    else:
        lossy = instruction.startswith("Shorten")
        text = " ".join(s for s in sentences if not (lossy and "vault" in s)) or "Nothing to report."
    return {"text": text} if "Return JSON" in instruction else text


class Planter:
    def __init__(self, seed, fault):
        self.random, self.fault = random.Random(seed), fault
        self.names = (f"v{n}" for n in range(1000))
        self.agents = {"Main": {"main func(input)": []}}
        self.agent, self.lines = "Main", self.agents["Main"]["main func(input)"]
        number = self.random.randrange(1000, 9999)
        self.code = self.random.choice([f"{number}", f"ZX-{number}", f"crème brûlée {number}", "grey heron"])
        self.sentence = f"The code of the vault is {self.code}."

    def filler(self):
        things = self.random.sample(["gate", "shed", "loft", "van", "till", "yard"], 4)
        return " ".join(
            f"The code of the {thing} is {self.random.randrange(10**4, 10**5)}." for thing in things
        )

    def noise(self):
        return json.dumps(self.filler())

    def let(self, expression):
        self.lines.append(f"{(name := next(self.names))} = {expression}")
        return name

    def generate(self, instruction):
        """The expression, and the field that holds its text."""
        call = f'generate({{ input: "{instruction}" }})'
        return self.random.choice([(call, ""), (f"{call} -> {{ text }}", ".text")])

    def define(self, body):
        """A function of `x`, here or in an agent of its own: how to call it, and that agent."""
        name, kind = next(self.names), self.random.randrange(3)
        agent = self.agent if kind == 0 else name.upper()
        self.agents.setdefault(agent, {})["main func(x)" if kind == 1 else f"func {name}(x)"] = body
        return [name, agent, f"{agent}.{name}"][kind], agent

    def call(self, body, argument):
        return self.let(f"{self.define(body)[0]}({argument})")

    # Hops: each takes an expression for the text, and gives another.

    def join(self, text):
        return self.let(f'"Notes: " + {text} + " End."')

    def wrap(self, text):
        return self.let(f"{{ id: 1, inner: {{ body: {text} }} }}") + ".inner.body"

    def loop(self, text, limit=2):
        total = self.let('""')
        self.lines.append(f'for part in [{self.noise()}, {text}] max {limit} {{ {total} += part + " " }}')
        return total

    def echo(self, text):
        return self.call(["return { kept: x }"], text) + ".kept"

    def remember(self, text):
        kind = next(self.names)
        self.lines.append(f'Notes.add({{ kind: "{kind}", text: {text} }})')
        return self.let(f'Notes.query({{ kind: "{kind}" }})') + "[0].record.text"

    def descend(self, text):
        callee, self.agent = self.define(body := [])
        self.lines.append(f"return {callee}({text})")
        self.lines = body
        return "x"

    def summarise(self, text, instruction="Copy.", budget=""):
        call, field = self.generate(instruction)
        form = self.random.randrange(3)
        if form == 0:
            return self.call([f"use x{budget}", call], text) + field
        if form == 1:
            parts = self.let(f"parallel for p in [{self.noise()}, {text}] max 2 {{\nuse p{budget}\n{call} }}")
            return f"{parts}[1]{field}"
        name = self.let("none")
        self.lines.append(f"if true {{\nuse {text}{budget}\n{name} = {call} }}")
        return name + field

    def travel(self, text, hops):
        for hop in self.random.choices(hops, k=self.random.randrange(4)):
            text = hop(text)
        return text

    def build(self):
        """The files of the project, by name."""
        plain = [self.join, self.wrap, self.loop, self.echo, self.remember]
        every = [*plain, self.descend, self.descend, self.summarise]
        apart = self.fault in ("caller's use", "hand-off")
        source = self.random.choice(["input", "tool", "memory", *([] if apart else ["file"])])
        page = f"{self.filler()} {self.sentence} {self.filler()}"
        texts = {kind: self.filler() for kind in ("input", "tool", "memory", "file", "old")}
        if self.fault not in _ELSEWHERE:
            texts[source] = page
        elif self.fault.startswith("query"):
            texts["old"] = page
        text = self.let(
            {
                "input": "input.page",
                "tool": 'Files.read({ path: "page.txt" }).content',
                "memory": 'Notes.query({ kind: "page", limit: 1 })[0].record.text',
                "file": "Manual",
            }[source]
        )
        text = self.travel(text, [*plain, self.descend] if self.fault == "hand-off" else every)
        text = self.lose(text)
        if self.fault in FAULTS and self.fault not in ("wrong pick", "late use", "flood", "stored too late"):
            stays = FAULTS[self.fault] == "select"  # or a later hand-off would fit as well
            text = self.travel(text, [*plain, self.summarise] if stays else every)
        self.finish(text)
        records = [
            ("page" if self.fault == "query too short" else "old", texts["old"]),
            ("page", texts["memory"]),
        ]
        stamps = {
            "id": "1",
            "created_at": "2026-01-01T00:00:00.000Z",
            "updated_at": "2026-01-01T00:00:00.000Z",
        }
        case = {"input": {"page": texts["input"]}, "expected": self.code}
        # With no `facts`, an answer that nothing held may as well be one for the model to work out.
        if self.random.random() < 0.5 or self.fault in ("never held", "stored too late"):
            case["facts"] = [self.sentence]
        return {
            "agent.as": self.source(),
            "cases.json": json.dumps([case]),
            "page.txt": texts["tool"],
            "manual.txt": texts["file"],
            "secret.txt": page,
            "notes.jsonl": "".join(
                json.dumps(stamps | {"record": {"kind": kind, "text": text}}) + "\n" for kind, text in records
            ),
        }

    def lose(self, text):
        fetch = 'page = Files.read({ path: "secret.txt" })'
        call, field = self.generate("Copy.")

        def after(line):
            self.lines.append(line)
            return text

        def unhanded(*lines):
            self.lines.extend(lines)
            return self.descend(self.noise())

        losses = {
            "budget before a summary": lambda: self.summarise(text, budget=" max 25"),
            "lossy summary": lambda: self.summarise(text, "Shorten."),
            "lossy summary in memory": lambda: self.remember(self.summarise(text, "Shorten.")),
            "wrong field": lambda: self.let(f"{{ title: {self.noise()}, body: {text} }}") + ".title",
            "short loop": lambda: self.loop(text, 1),
            "helper forgets its use": lambda: self.call([fetch, "use x", call], text) + field,
            "query misses": lambda: after('found = Notes.query({ kind: "page" })'),
            "query too short": lambda: after('found = Notes.query({ kind: "page", limit: 1 })'),
            "caller's use": lambda: unhanded(f"use {text} as page"),
            "sibling's use": lambda: self.call([fetch, "use page.content", call, "x"], text),
            "block's use": lambda: after(f"if true {{ {fetch}\nuse page.content\n}}"),
            "hand-off": unhanded,
            "not returned": lambda: self.call([fetch, "return x"], text),
        }
        return losses.get(self.fault, lambda: text)()

    def finish(self, text):
        noise = self.let(self.noise())
        uses = {
            "flood": f'use one of {{ loud: {text} + " SHOUTING"\nquiet: {text} }} as page',
            "text budget": f"use {text} max 25",
            "list budget": f"use [{noise}, {text}] max 140",
            "object budget": f"use {{ ok: true, content: {text} }} max 25 as page",
            "wrong pick": f"use one of {{ page: {text}\nnone: empty\nother: {noise} selected }} as page",
            "late use": f"use {noise}",
        }
        self.lines.append(uses.get(self.fault, f"use {text}"))
        call, field = self.generate("Answer badly." if self.fault == "wrong answer" else "Answer.")
        answer = self.let(call) + field
        late = {
            "late use": f"use {text}",
            "stored too late": 'Notes.add({ text: Files.read({ path: "secret.txt" }).content })',
        }
        self.lines += [late.get(self.fault, ""), f"return {answer}"]

    def source(self):
        text = IMPORTS
        for agent, functions in self.agents.items():
            bodies = "".join(f"{head} {{\n" + "\n".join(body) + "\n}\n" for head, body in functions.items())
            text += f"{'main ' * (agent == 'Main')}agent {agent} {{\n{SETTINGS}\n{bodies}}}\n"
        return text


def explained(seed, fault):
    """Plant a fault, or None, in the working directory. Gives what `explain --json` says of the case."""
    for name, text in Planter(seed, fault).build().items():
        Path(name).write_text(text, "utf-8")
    suite = ("agent.as", "--fixtures", "cases.json")
    if fault == "flood":
        ctxopt("eval", *suite, "--select", "page=quiet")
    [case] = ctxopt_json("explain", *suite)["cases"]
    return case
