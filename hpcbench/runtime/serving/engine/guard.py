"""The only port of a model server that other nodes can reach. It passes a request on only if it has the job's key."""

import asyncio
import contextlib
import hmac
import http.client
import io
import json
import socket
import threading
from http import HTTPStatus
from pathlib import Path

HEAD_S = 60  # how long a new connection may take to show the key
CHUNK_BYTES = 2**16
BACKLOG = 2048

Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class _RejectedError(Exception):
    """A request is not passed on. `answer` is the HTTP response that says why."""

    def __init__(self, status: HTTPStatus, message: str) -> None:
        body = json.dumps({"error": {"message": message}})
        head = f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: application/json\r\nConnection: close\r\n"
        self.answer = f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode()


class Guard:
    """A proxy in a thread of its own. `engine` is the server's Unix socket, or its port on loopback."""

    def __init__(self, bind: str, engine: Path | int, key: str) -> None:
        self.engine = engine
        self.key = key.encode()
        self.reply_bytes = 0  # of successful completions, which shows the watchdog that the server works
        listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)  # so asyncio sets TCP_NODELAY
        listener.bind((bind, 0))
        listener.listen(BACKLOG)
        self.port: int = listener.getsockname()[1]
        self._loop = asyncio.new_event_loop()
        self._closing = asyncio.Event()
        self._thread = threading.Thread(target=self._run, args=(listener,), daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()

    def _run(self, listener: socket.socket) -> None:
        async def serve() -> None:
            server = await asyncio.start_server(self._accept, sock=listener, backlog=BACKLOG)
            await self._closing.wait()
            server.close()

        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(serve())

    async def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        gone = (OSError, EOFError, asyncio.LimitOverrunError, http.client.HTTPException, asyncio.CancelledError)
        with contextlib.suppress(*gone), contextlib.closing(writer):
            await _ClientConnection(self, reader, writer).run()


class _ClientConnection:
    """One client's connection. Each of its requests is checked; the engine's answers are copied back unread."""

    def __init__(self, guard: Guard, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._guard = guard
        self._reader = reader
        self._writer = writer
        self._engine: Connection | None = None
        self._answers: asyncio.Task[None] | None = None
        self._is_post = False

    async def run(self) -> None:
        try:
            while True:
                await self._pass_request()
        except _RejectedError as refusal:
            await self._refuse(refusal.answer)
        finally:
            if self._engine and self._answers:  # closing tells the engine to stop generating
                self._answers.cancel()
                self._engine[1].close()

    async def _pass_request(self) -> None:
        async with asyncio.timeout(None if self._engine else HEAD_S):
            head = await self._reader.readuntil(b"\r\n\r\n")
        left = self._admit(head)
        _, engine = self._engine or await self._connect()
        self._is_post = head.startswith(b"POST ")
        engine.write(head)
        while left:
            chunk = await self._reader.readexactly(min(left, CHUNK_BYTES))
            left -= len(chunk)
            engine.write(chunk)
            await engine.drain()

    def _admit(self, head: bytes) -> int:
        """Check a request's key, and return the length of its body."""
        headers = http.client.parse_headers(io.BytesIO(head.partition(b"\r\n")[2]))
        shown = (headers.get("Authorization", "").removeprefix("Bearer "), headers.get("x-api-key", ""))
        if not any(hmac.compare_digest(key.encode(), self._guard.key) for key in shown):
            raise _RejectedError(HTTPStatus.UNAUTHORIZED, "This server answers only to its job's key.")
        length = headers.get("Content-Length", "0")
        if "Transfer-Encoding" in headers or not length.isdecimal() or len(length) > 12:
            raise _RejectedError(HTTPStatus.LENGTH_REQUIRED, "A request with a body needs a Content-Length.")
        return int(length)

    async def _connect(self) -> Connection:
        place = self._guard.engine
        try:
            if isinstance(place, Path):
                self._engine = await asyncio.open_connection(sock=await asyncio.to_thread(_connect_socket, place))
            else:
                self._engine = await asyncio.open_connection("127.0.0.1", place)
        except OSError:
            raise _RejectedError(HTTPStatus.SERVICE_UNAVAILABLE, "The engine is not listening.") from None
        self._answers = asyncio.create_task(self._copy_answers(self._engine[0]))
        return self._engine

    async def _copy_answers(self, engine: asyncio.StreamReader) -> None:
        is_reply = False
        with contextlib.suppress(OSError):
            while chunk := await engine.read(CHUNK_BYTES):
                if chunk.startswith(b"HTTP/1."):
                    status = chunk[9:12]
                    is_reply = self._is_post and status == b"200"
                if is_reply:
                    self._guard.reply_bytes += len(chunk)
                self._writer.write(chunk)
                await self._writer.drain()
        self._writer.close()

    async def _refuse(self, answer: bytes) -> None:
        """Send the answer, and read on for a while: closing with a body unread would reset the connection."""
        self._writer.write(answer)
        async with asyncio.timeout(5):
            while await self._reader.read(CHUNK_BYTES):
                pass


def _connect_socket(path: Path) -> socket.socket:
    """Only a blocking call waits for room in a Unix socket's backlog, which a burst of agents fills."""
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.connect(str(path))
    except OSError:
        connection.close()
        raise
    return connection
