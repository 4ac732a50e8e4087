"""The chunk structure of WAV, RF64, W64 and AIFF, with recovery from incorrect sizes."""

import re
import struct
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

from ssed.audio.decoder import TRUNCATED, WRONG_LENGTH, AudioFile
from ssed.errors import InputError

MAX_CHUNKS = 10_000
TAIL_BYTES = 2**18  # searched for metadata chunks when the size of the audio chunk is incorrect
CANONICAL_HEADER_BYTES = 44  # some recorders include these in the size of the audio chunk
SIZE_MODULUS = 2**32
PLACEHOLDER_SIZES = (SIZE_MODULUS - 1, SIZE_MODULUS // 2 - 1)  # from programs that write to a pipe

_CHUNK_NAME = re.compile(rb"(?!RIFF)[A-Za-z_][ -~]{3}")
_TAG = re.compile(rb"ID3[\2-\4]|APETAGEX")  # appended by music players
_METADATA_NAME = re.compile(rb"guan|wamd|LIST|id3 |ID3 |iXML|bext|cue |_PMX|JUNK|junk|ANNO|COMT|MARK")

type ByteReader = Callable[[int, int], bytes]  # (offset, count); returns fewer bytes only at the end


class ContainerFormat(NamedTuple):
    chunk_header: struct.Struct  # name and size
    first_chunk_offset: int = 12
    audio_chunk_name: bytes = b"data"
    alignment: int = 2
    size_includes_header: bool = False


RIFF = ContainerFormat(struct.Struct("<4sI"))
CONTAINER_FORMATS = {
    **dict.fromkeys((b"RIFF", b"RF64", b"BW64"), RIFF),
    b"RIFX": ContainerFormat(struct.Struct(">4sI")),
    b"FORM": ContainerFormat(struct.Struct(">4sI"), audio_chunk_name=b"SSND"),
    b"riff": ContainerFormat(struct.Struct("<4s12xQ"), 40, alignment=8, size_includes_header=True),
}


class Chunk(NamedTuple):
    name: bytes
    start: int  # offset of the content
    size: int

    @property
    def end(self) -> int:
        return self.start + self.size


def iter_chunks(read: ByteReader, container: ContainerFormat, offset: int) -> Iterator[Chunk]:
    """Yield chunks until a header is invalid. Offsets never decrease, so `read` may be backed by a pipe."""
    header = container.chunk_header
    for _ in range(MAX_CHUNKS):
        if len(data := read(offset, header.size)) < header.size or not _CHUNK_NAME.match(data):
            return
        name, size = header.unpack(data)
        chunk = Chunk(name, offset + header.size, max(0, size - header.size * container.size_includes_header))
        yield chunk
        offset = find_next_chunk(read, container, chunk.end)


def find_next_chunk(read: ByteReader, container: ContainerFormat, end: int) -> int:
    """Return the offset that follows a chunk's padding, which some recorders omit."""
    padding = -end % container.alignment
    return end + padding if padding and not _CHUNK_NAME.match(read(end, 4)) else end


class ChunkedFile:
    """`audio` is the audio chunk with its actual size. `warning` is set if the header declares another size."""

    def __init__(self, file: AudioFile, container: ContainerFormat) -> None:
        self.file, self.container = file, container
        self._other_chunks: list[Chunk] = []
        for chunk in iter_chunks(file.read, container, container.first_chunk_offset):
            if chunk.name == container.audio_chunk_name:
                break
            self._other_chunks.append(chunk)
        else:
            raise InputError(file.path, "has a damaged or incomplete header, and no audio chunk")
        if chunk.size == SIZE_MODULUS - 1 and len(sizes := self.read_chunk(b"ds64")) >= 16:
            chunk = chunk._replace(size=int.from_bytes(sizes[8:16], "little"))

        self.audio = chunk._replace(size=self._find_audio_end(chunk) - chunk.start)
        self._other_chunks += iter_chunks(file.read, container, find_next_chunk(file.read, container, self.audio.end))
        self.warning = None
        if missing_bytes := chunk.size - self.audio.size:
            is_known_fault = missing_bytes == CANONICAL_HEADER_BYTES or chunk.size in PLACEHOLDER_SIZES
            self.warning = TRUNCATED if missing_bytes > 0 and not is_known_fault else WRONG_LENGTH

    def read_chunks(self, name: bytes) -> Iterator[bytes]:
        matches = (chunk for chunk in self._other_chunks if chunk.name == name)
        return (self.file.read(chunk.start, min(chunk.size, TAIL_BYTES)) for chunk in matches)

    def read_chunk(self, name: bytes) -> bytes:
        return next(self.read_chunks(name), b"")

    def _find_audio_end(self, audio: Chunk) -> int:
        if audio.size not in PLACEHOLDER_SIZES:
            for end in range(audio.end, self.file.size + 1, SIZE_MODULUS):  # a size above 4 GiB may have overflowed
                if self._is_trailer(find_next_chunk(self.file.read, self.container, end)):
                    return end
            if audio.size and audio.end < self.file.size and self._is_zero_padding(audio.end):
                return audio.end
        tail_offset = max(audio.start, self.file.size - TAIL_BYTES)
        matches = islice(_METADATA_NAME.finditer(self.file.read(tail_offset, TAIL_BYTES)), 100)
        offsets = (tail_offset + match.start() for match in matches)
        return next(filter(self._has_chunks_until_eof, offsets), self.file.size)

    def _is_trailer(self, offset: int) -> bool:
        header = self.file.read(offset, 8)
        is_tag = _TAG.match(header) or (header.startswith(b"TAG") and self.file.size - offset == 128)
        return bool(is_tag or _METADATA_NAME.match(header)) or self._has_chunks_until_eof(offset)

    def _has_chunks_until_eof(self, offset: int) -> bool:
        end = max((chunk.end for chunk in iter_chunks(self.file.read, self.container, offset)), default=offset)
        remaining_bytes = self.file.size - end
        return -2 < remaining_bytes < 8 or (remaining_bytes > 0 and end > offset and self._is_zero_padding(end))

    def _is_zero_padding(self, offset: int) -> bool:
        blocks = (self.file.read(start, TAIL_BYTES) for start in range(offset, self.file.size, TAIL_BYTES))
        return all(block == bytes(len(block)) for block in blocks)
