"""rowgauge's hook for Python. A thread of its own writes stacks and sizes to a log, and never a value."""

from __future__ import annotations

import _thread
import atexit
import dis
import gc
import io
import json
import os
import signal
import sys
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import chain, compress, islice, starmap, takewhile, tee
from time import monotonic, process_time, thread_time
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

Stack = tuple[tuple[str, int, str], ...]

FOLDER = os.environ["ROWGAUGE_LINES"]
with open(f"{FOLDER}/settings.json", encoding="utf-8") as settings:
    SETTINGS = json.load(settings)

COLLECTIONS = (list, dict, set, deque)
BUFFERS = (io.StringIO, io.BytesIO)
# These grow by being replaced, so they are followed by name.
REPLACED = ("str", "bytes", "tuple", "DataFrame", "Series")
OPERATORS = ("BINARY_", "INPLACE_", "STORE_SUBSCR", "COMPARE_OP", "LIST_EXTEND", "DICT_UPDATE", "SET_UPDATE")
OWN_FRAMES = 5
# A container that no variable of the user's leads to is watched from this length.
LARGE = 512
MOST_WATCHED = 200
MOST_VISITED = 3000
SAMPLE_SECONDS = 0.003
# For each second that the hook works, it rests for this many.
REST = 25


@cache
def descriptor(path: str, flags: int = os.O_RDWR | os.O_APPEND | os.O_CREAT) -> int:
    """Files stay open, since after each system call this thread must wait for its turn again."""
    return os.open(path, flags, 0o600)


def log(**record: object) -> None:
    os.write(descriptor(f"{FOLDER}/{os.getpid()}.log"), json.dumps(record).encode() + b"\n")


@cache
def is_own(file: str) -> bool:
    below = os.path.abspath(file).removeprefix(SETTINGS["root"])
    return not file.startswith(("<", FOLDER)) and not any(part in below for part in SETTINGS["libraries"])


def own(frames: Iterable[FrameType]) -> list[FrameType]:
    return [frame for frame in frames if is_own(frame.f_code.co_filename)]


def describe(frames: list[FrameType]) -> Stack:
    return tuple((frame.f_code.co_filename, frame.f_lineno or 0, frame.f_code.co_name) for frame in frames)


def is_event_loop(frame: FrameType) -> bool:
    code = frame.f_code
    return "run" in code.co_name and code.co_filename.endswith(("asyncio/base_events.py", "asyncio/runners.py"))


def callers(frame: FrameType | None) -> list[FrameType]:
    """Innermost first, up to an event loop: the line that started the loop is not what it is doing."""
    frames = []
    while frame is not None:
        frames.append(frame)
        frame = None if is_event_loop(frame) else frame.f_back
    return frames


def threads() -> dict[int, list[FrameType]]:
    return {ident: callers(frame) for ident, frame in sys._current_frames().items()}


def awaited(step: Any) -> list[FrameType]:
    """The frames of a suspended coroutine and of all that it awaits, innermost first."""
    frames: list[FrameType] = []
    while step is not None:
        kind = next((kind for kind in ("cr", "ag", "gi") if hasattr(step, f"{kind}_frame")), None)
        if kind is None:
            # What `async for` awaits only points to its generator.
            step = next((to for to in gc.get_referents(step) if hasattr(to, "ag_frame")), None)
            continue
        if frame := getattr(step, f"{kind}_frame"):
            frames.insert(0, frame)
            if frame.f_code.co_name == "greenlet_spawn":
                frames[:0] = callers(getattr(frame.f_locals.get("context"), "gr_frame", None))
        step = getattr(step, "gi_yieldfrom" if kind == "gi" else f"{kind}_await")
    return frames


def suspended_tasks(stacks: dict[int, list[FrameType]]) -> list[list[FrameType]]:
    tasks = []
    for frames in stacks.values():
        if is_event_loop(frames[-1]):
            runner = frames[-1].f_locals.get("self") or frames[-1].f_locals.get("loop")
            coroutines = [
                task.get_coro() for task in sys.modules["asyncio"].all_tasks(getattr(runner, "_loop", runner))
            ]
            tasks += [awaited(coroutine) for coroutine in coroutines if not getattr(coroutine, "cr_running", False)]
    return tasks


def socket_of(frames: list[FrameType]) -> object:
    """The descriptor that a task waits on, where psycopg, asyncpg and asyncio's streams keep it."""
    for frame in frames[:4]:
        if not is_own(frame.f_code.co_filename):
            if "fileno" in frame.f_locals:
                return frame.f_locals["fileno"]
            holder = frame.f_locals.get("self")
            transport = getattr(getattr(holder, "_connection", holder), "_transport", None)
            if socket := transport and transport.get_extra_info("socket"):
                return socket.fileno()
    return None


def only(candidates: list[list[FrameType]]) -> list[FrameType]:
    return candidates[0] if len(candidates) == 1 else []


def busy(stacks: dict[int, list[FrameType]]) -> list[FrameType]:
    """The one thread that runs the user's code and does not wait for another."""
    waiting = ("/threading.py", "/queue.py", "/selectors.py")
    return only([each for each in stacks.values() if own(each) and not each[0].f_code.co_filename.endswith(waiting)])


def sender(thread: int | None, sockets: list[int]) -> list[FrameType]:
    stacks = threads()
    idents = {each.native_id: each.ident for each in threading.enumerate()}
    ident = threading.main_thread().ident if thread == os.getpid() else idents.get(thread)
    frames = stacks.get(ident or 0, []) if thread else busy(stacks)
    if own(frames):
        return frames
    tasks = suspended_tasks(stacks)
    on_socket = [task for task in tasks if socket_of(task) in sockets]
    if any(map(own, on_socket)):
        return only(on_socket)
    # A task may have handed its call to another, or to a thread.
    return only([task for task in tasks if own(task)]) or frames


@cache
def follows_operator(code: CodeType, offset: int) -> bool:
    """Python lets this thread in only after a call, so what an operator allocates shows on the next line with one."""
    lines = {at: line for start, end, line in code.co_lines() for at in range(start, end, 2)}
    earlier = takewhile(lambda each: each.offset < offset, dis.get_instructions(code))
    before = [each for each in earlier if lines[each.offset] != lines[offset]]
    since_call = takewhile(lambda each: not each.opname.startswith("CALL"), reversed(before))
    return any(each.opname.startswith(OPERATORS) for each in since_call)


def length(value: Any) -> int:
    """Of a dict of collections, the length of all of them. It runs none of the user's code."""
    kind = type(value)
    if kind in BUFFERS:
        return 0 if value.closed else int(value.tell())
    if issubclass(kind, dict) and type(next(iter(dict.values(value)), None)) in (list, set, deque):
        try:
            return sum(map(len, dict.values(value)))
        except TypeError:
            pass
    base: Any = next((base for base in COLLECTIONS if issubclass(kind, base)), None)
    return int(base.__len__(value)) if base else len(value) if kind.__name__ in (*REPLACED, "bytearray") else 0


def parts(value: Any) -> list[Any]:
    return [*value, *value.values()] if type(value) is dict else gc.get_referents(value)


def size(value: Any) -> float:
    """The bytes of a container and its items, from a few of those."""
    base: Any = next((base for base in (*COLLECTIONS, tuple) if issubclass(type(value), base)), None)
    if base is None:
        return length(value) if type(value) in BUFFERS else sys.getsizeof(value)
    count = base.__len__(value)
    items = list(
        islice(dict.items(value) if base is dict else base.__iter__(value), 0, 4000, 1 + min(count, 4000) // 16)
    )
    level, total = list(chain(*items)) if base is dict else items, 0.0
    weight = count / max(len(items), 1)
    seen: set[int] = set()
    for _ in range(6):
        weight *= max(1, len(level) / MOST_VISITED)
        # What many others refer to is not kept alive by an item.
        level = [part for part in level[:MOST_VISITED] if id(part) not in seen and sys.getrefcount(part) < 16]
        level = list({id(part): part for part in level}.values())
        seen.update(map(id, level))
        total += weight * sum(map(sys.getsizeof, level))
        level = [inner for part in level for inner in parts(part)]
    return sys.getsizeof(value) + total


def variable(code: CodeType, name: str) -> object:
    frame = next((frame for frames in threads().values() for frame in frames if frame.f_code is code), None)
    return frame and frame.f_locals.get(name)


def all_collections() -> Iterator[Any]:
    """`list` runs this in one turn. If the job had a turn while all objects were held, it could not finish a tuple."""
    objects, again = tee(chain.from_iterable(starmap(gc.get_objects, [()])))
    return compress(objects, map(frozenset(COLLECTIONS).__contains__, map(type, again)))


def containers(frames: list[FrameType]) -> Iterator[tuple[object, str | None, Callable[[], object]]]:
    """A key, a name and a getter for each container that the frames' variables lead to, and for each large one."""
    queue: deque[tuple[str, bool, Any]] = deque()
    for frame in frames:
        for scope in (frame.f_locals, frame.f_globals):
            for name, value in list(scope.items()):
                if name.startswith(("__", ".")):
                    continue
                if type(value).__name__ not in REPLACED:
                    queue.append((name, True, value))
                elif length(value) >= LARGE and scope is frame.f_globals:
                    yield (id(scope), name), name, partial(scope.get, name)
                elif length(value) >= LARGE:
                    yield (frame.f_code, name), name, partial(variable, frame.f_code, name)
    seen: set[int] = set()
    while queue and len(seen) < MOST_VISITED:
        name, is_named, value = queue.popleft()
        kind = type(value)
        if id(value) in seen or kind in (FunctionType, CodeType, FrameType):
            continue
        seen.add(id(value))
        if issubclass(kind, (ModuleType, type)):
            module = value if issubclass(kind, ModuleType) else sys.modules.get(str(vars(value).get("__module__")))
            if type(module) is ModuleType and is_own(vars(module).get("__file__") or "<"):
                queue.extend(
                    (f"{name}.{key}", True, inner) for key, inner in list(vars(value).items()) if key[:2] != "__"
                )
        elif issubclass(kind, (*COLLECTIONS, *BUFFERS, bytearray)) and length(value) >= (8 if is_named else LARGE):
            yield id(value), name, partial(lambda held: held, value)
        elif (
            is_named
            and kind.__dictoffset__
            and is_own(getattr(sys.modules.get(kind.__module__), "__file__", "<") or "<")
        ):
            queue.extend((f"{name}.{key}", True, inner) for key, inner in list(vars(value).items()))
            queue.append((kind.__name__, True, kind))
        else:
            queue.extend((name, False, inner) for inner in gc.get_referents(value)[:LARGE] if type(inner) is not str)
    for value in [each for each in list(all_collections()) if len(each) >= LARGE]:
        yield id(value), None, partial(lambda held: held, value)


class Container:
    def __init__(self, name: str | None, get: Callable[[], object]) -> None:
        self.name, self.get = name, get
        self.length = self.traced_length = length(get())
        self.rises = self.hits = self.next_window = 0
        self.item_bytes = 0.0
        self.added: Counter[Stack] = Counter()

    def is_pending(self) -> bool:
        """Tracing is slow, so one that no line was seen to lengthen must grow fourfold before it is tried again."""
        return self.rises >= 2 and self.hits < 2 and self.length >= self.next_window


class Memory:
    """Samples RSS with the stack, looks for containers that grow, and traces lines to see which lengthen them."""

    def __init__(self) -> None:
        self.watched: dict[object, Container] = {}
        self.traced: list[Container] = []
        self.lines: dict[int, Stack] = {}
        self.is_tracing = False
        self.last_stack: Stack = ()
        self.step = self.last_rss = self.lowest = self.events = 0
        self.next_review = self.next_search = self.window_end = 0.0

    def sample(self) -> None:
        stacks = threads()
        frames = busy(stacks) or only([task for task in suspended_tasks(stacks) if own(task)])
        in_library = takewhile(lambda frame: not is_own(frame.f_code.co_filename), frames)
        is_importing = any("importlib" in frame.f_code.co_filename for frame in in_library)
        stack, step = () if is_importing else describe(own(frames)[:OWN_FRAMES]), self.step
        place = [(frame.f_code, frame.f_lasti) for frame in own(frames)[:1]]
        statm = os.pread(descriptor(f"/proc/{os.getpid()}/statm", os.O_RDONLY), 100, 0)
        rss = int(statm.split()[1]) * SETTINGS["page_bytes"]
        is_jump = stack and stack != self.last_stack and rss > self.last_rss + 2**20
        log(rss=rss, step=step, frames=() if is_jump and follows_operator(*place[0]) else stack)
        self.last_stack, self.last_rss = stack, rss
        self.lowest = min(self.lowest, rss)
        self.is_tracing &= process_time() < self.window_end
        if self.is_tracing or is_importing or monotonic() < self.next_review:
            return
        if rss > self.lowest + 2**19 and monotonic() > self.next_search:
            started, self.lowest = thread_time(), rss
            for key, name, get in containers(own(chain(*stacks.values(), *suspended_tasks(stacks)[:20]))):
                if key not in self.watched and len(self.watched) < MOST_WATCHED:
                    self.watched[key] = Container(name, get)
            self.next_search = monotonic() + REST * (thread_time() - started)
        started = thread_time()
        self.review()
        self.next_review = monotonic() + max(0.01, REST * (thread_time() - started))
        self.open_window(stacks)

    def review(self) -> None:
        for key, container in list(self.watched.items()):
            now = length(container.get())
            if container.added and now >= container.length:
                container.item_bytes = container.item_bytes or size(container.get()) / max(now, 1)
                added = list(container.added.items())
                log(container=hash(key), variable=container.name, bytes=now * container.item_bytes, added=added)
            # One that nothing else refers to must be free to go.
            if now < container.length or (isinstance(key, int) and sys.getrefcount(container.get()) <= 2):
                del self.watched[key]
            container.rises += now > container.length
            container.length = now

    def open_window(self, stacks: dict[int, list[FrameType]]) -> None:
        """With no container to follow, a brief window still tells a loop from one long call."""
        self.traced = [container for container in self.watched.values() if container.is_pending()]
        for container in self.traced:
            container.next_window = 4 * container.length
        self.lines, self.events = {}, 0
        self.window_end = process_time() + (0.15 if self.traced else 0.002)
        self.next_review = max(self.next_review, monotonic() + 0.025)
        self.is_tracing = True
        for frame in own(chain(*stacks.values())):
            frame.f_trace = frame.f_trace or self.on_event
        _thread.interrupt_main(signal.SIGURG)

    def trace_main_thread(self, _: int, frame: FrameType | None) -> None:
        if self.is_tracing and sys.gettrace() is None:
            for each in own(callers(frame)):
                each.f_trace = self.on_event
            sys.settrace(self.on_event)

    def on_event(self, frame: FrameType, event: str, _: object) -> Any:
        if not self.is_tracing:
            if _thread.get_ident() == threading.main_thread().ident:
                sys.settrace(None)
            return None
        if not is_own(frame.f_code.co_filename):
            return None
        try:
            self.book(describe(own(callers(frame.f_back if event == "return" else frame))[:OWN_FRAMES]))
        except Exception:  # noqa: BLE001 - it would be raised in the user's code
            self.is_tracing = False
        return self.on_event

    def book(self, now: Stack) -> None:
        """Books what was added since the last event to the line that ran in between."""
        before, self.lines[_thread.get_ident()] = self.lines.get(_thread.get_ident()), now
        for container in self.traced:
            new_length = length(container.get())
            if before and new_length > container.traced_length:
                container.added[before] += new_length - container.traced_length
                container.hits += 1
            container.traced_length = new_length
        self.step += bool(before and now and before[0][:2] != now[0][:2])
        self.events += 1
        if self.events > 4 and all(container.hits >= (20 if self.events < 500 else 3) for container in self.traced):
            self.is_tracing = False


def serve(memory: Memory | None, ready: _thread.LockType) -> None:
    try:
        # Signals for the job must not land on this thread, and ours are sent to it alone.
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        questions = descriptor(f"{FOLDER}/{os.getpid()}.questions")
        os.lseek(questions, 0, os.SEEK_END)
        log(hook="python", thread=_thread.get_native_id())
    finally:
        ready.release()
    sampled = -1.0
    while True:
        # A longer job needs its samples less often, and one that waits needs none.
        worked = process_time() - thread_time()
        pause = min(SAMPLE_SECONDS + worked / 100, 10 * SAMPLE_SECONDS)
        is_asked = signal.sigtimedwait([signal.SIGURG], pause if memory else 3600)
        try:
            for line in os.read(questions, 2**16).splitlines() if is_asked else ():
                question = json.loads(line)
                log(answer=question["id"], frames=describe(sender(question["thread"], question["sockets"])))
            if memory and (now := process_time() - thread_time()) > sampled + pause / 2:
                sampled = now
                memory.sample()
        except RuntimeError:
            continue  # The job changed a container as it was being read.
        except Exception as error:  # noqa: BLE001 - the job goes on, and only the type is sure to hold no value
            log(problem=f"the Python hook met a {type(error).__name__}")


def start() -> None:
    memory = Memory() if SETTINGS["memory"] else None
    if memory:
        signal.signal(signal.SIGURG, memory.trace_main_thread)
        sys.setswitchinterval(min(sys.getswitchinterval(), SAMPLE_SECONDS / 3))
        threading.settrace(memory.on_event)
        atexit.register(memory.review)
    ready = _thread.allocate_lock()
    ready.acquire()
    _thread.start_new_thread(serve, (memory, ready))
    ready.acquire()


def run_hidden() -> None:
    """Runs the `sitecustomize` that this one hides."""
    sys.path[:] = [entry for entry in sys.path if not entry.startswith(FOLDER)]
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ModuleNotFoundError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)


if sys.version_info >= (3, 10):
    start()
    os.register_at_fork(after_in_child=start)
else:
    log(problem="the hook needs Python 3.10 or later")
run_hidden()
