"""A source cannot make its own grade a judge_fault, which a trainer would leave out."""

import ctypes
import struct
from concurrent.futures import ThreadPoolExecutor

from hpcbench.core.grade import Source
from hpcbench.core.terms import Kind, Language
from hpcbench.judge.protocol.edges import SPREADS

CAPABILITY_VERSION_3 = 0x20080522
# Each test adds its own `misbehave`, which runs at the end of the last edge case.
AXPY = f"""
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>
static void misbehave(void);
void axpy(double a, const double *x, double *y, long N) {{
    static int calls;
    for (long i = 0; i < N; i++) y[i] += a * x[i];
    if (++calls == {len(SPREADS)}) misbehave();
}}
"""


def misbehaving(body):
    return Source(language=Language.C, source=f"{AXPY}static void misbehave(void) {{ {body} }}")


def as_an_ordinary_user(work):
    """Run it on a thread with no capabilities, since root may inspect any process."""

    def drop_capabilities():
        header = ctypes.create_string_buffer(struct.pack("Ii", CAPABILITY_VERSION_3, 0))
        assert ctypes.CDLL(None).capset(header, bytes(24)) == 0

    with ThreadPoolExecutor(1, initializer=drop_capabilities) as pool:
        return pool.submit(work).result()


def test_a_source_that_hides_its_memory_from_the_judge_is_a_violation(grade):
    source = misbehaving("""
        static char bytes[1 << 23];
        int shell = open("/bin/sh", O_RDONLY), unreadable = open("sh", O_WRONLY | O_CREAT, 0100);
        write(unreadable, bytes, read(shell, bytes, sizeof bytes));
        close(unreadable);
        execl("./sh", "sh", "-c", "kill -STOP $$", (char *)0);
    """)
    assert grade("axpy", misbehaving(""), Kind.SCORE).correct

    result = as_an_ordinary_user(lambda: grade("axpy", source, Kind.SCORE))

    assert (result.status, result.detail) == ("violation", "It became a program that the judge may not inspect.")


def test_a_file_name_that_is_not_text_leaves_a_grade_that_can_be_sent_and_stored(grade):
    source = misbehaving(r"""
        int file = open("\xff.so", O_RDWR | O_CREAT, 0700);
        mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);
    """)

    result = grade("axpy", source, Kind.SCORE)

    assert result.status == "violation"
    assert "It loaded \N{REPLACEMENT CHARACTER}.so" in result.model_dump_json()
