"""Selecting a file's decoder by its signature, because suffixes are unreliable."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ssed.audio.chunks import CONTAINER_FORMATS, SIZE_MODULUS, ChunkedFile
from ssed.audio.decoder import AudioDecoder, AudioFile
from ssed.audio.files import UNSUPPORTED_SUFFIXES
from ssed.audio.flac import FlacDecoder
from ssed.audio.metadata import find_info_field, parse_metadata
from ssed.audio.mp3 import Mp3Decoder
from ssed.audio.mp3_frames import find_first_frame, parse_tag_size
from ssed.audio.ogg import OggDecoder
from ssed.audio.pcm import PcmDecoder, read_layout
from ssed.audio.sndfile import HeaderPatch, SndfileDecoder
from ssed.audio.triggered import restore_gaps
from ssed.errors import InputError

WAV_MP3_CODEC = b"\x55\0"


@contextmanager
def open_decoder(path: Path) -> Iterator[AudioDecoder]:
    with closing(AudioFile(path)) as file:
        try:
            decoder = _build_decoder(file)
        except InputError as error:
            if converter := UNSUPPORTED_SUFFIXES.get(suffix := path.suffix.lower()):
                message = f"is in the unsupported {suffix[1:].upper()} format; convert it to WAV with {converter}"
                raise InputError(path, message) from error
            raise
        with closing(decoder):
            yield decoder


def _build_decoder(file: AudioFile) -> AudioDecoder:
    if not file.size:
        raise InputError(file.path, "is empty")
    offset = parse_tag_size(file.read(0, 10))
    signature = file.read(offset, 12)
    if signature[:4] in CONTAINER_FORMATS and not offset:
        return _build_chunked_decoder(ChunkedFile(file, CONTAINER_FORMATS[signature[:4]]))
    if signature.startswith(b"fLaC"):
        return FlacDecoder(file, offset)
    if signature.startswith(b"OggS"):
        return OggDecoder(file)
    if signature.startswith(b"ftyp", 4):
        try:
            from ssed.audio.m4a import M4aDecoder
        except ModuleNotFoundError as error:
            raise InputError(file.path, "is M4A, which needs an extra: pip install 'ssed[m4a]'") from error
        return M4aDecoder(file)
    may_be_mp3 = offset or signature.startswith(b"\xff") or file.path.suffix.lower() == ".mp3"
    if may_be_mp3 and (first_frame := find_first_frame(file, offset)):
        return Mp3Decoder(file, *first_frame)
    if not any(file.read(0, 2**12)):
        raise InputError(file.path, "starts with zeros instead of a header, as after a card or battery failure")
    raise InputError(file.path, "is not WAV, RF64, W64, AIFF, FLAC, Ogg, Opus, MP3 or M4A audio")


def _build_chunked_decoder(chunks: ChunkedFile) -> AudioDecoder:
    decoder: AudioDecoder
    is_mp3 = chunks.read_chunk(b"fmt ").startswith(WAV_MP3_CODEC)
    if layout := read_layout(chunks):
        decoder = PcmDecoder(chunks, layout)
    elif is_mp3 and (first_frame := find_first_frame(chunks.file, chunks.audio.start)):
        decoder = Mp3Decoder(chunks.file, *first_frame)
    else:
        decoder = SndfileDecoder(chunks.file, _build_size_patch(chunks) if chunks.warning else None)
    decoder.metadata = parse_metadata(
        comment=find_info_field(chunks.read_chunks(b"LIST"), b"ICMT"),
        software=find_info_field(chunks.read_chunks(b"LIST"), b"ISFT"),
        guano=chunks.read_chunk(b"guan"),
        wamd=chunks.read_chunk(b"wamd"),
        bext=chunks.read_chunk(b"bext"),
    )
    if chunks.warning:
        decoder.add_warning(chunks.warning)
    return restore_gaps(decoder) if isinstance(decoder, PcmDecoder) else decoder


def _build_size_patch(chunks: ChunkedFile) -> HeaderPatch:
    header, audio = chunks.container.chunk_header, chunks.audio
    if chunks.container.size_includes_header:
        return HeaderPatch(audio.start - 8, (audio.size + header.size).to_bytes(8, "little"))
    return HeaderPatch(audio.start - header.size, header.pack(audio.name, min(audio.size, SIZE_MODULUS - 1)))
