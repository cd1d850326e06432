"""Loading from a GGUF file that the test writes."""

import struct
import tempfile
import unittest
from pathlib import Path

import quadriga
from numpy.testing import assert_array_equal
from support import COLS, ROWS, assert_near, normal, open_backend

F32, Q8_0 = 0, 8
STRING, ARRAY, U64 = 8, 9, 10


def text(value: str) -> bytes:
    return struct.pack("<Q", len(value)) + value.encode()


class Gguf(unittest.TestCase):
    def setUp(self) -> None:
        self.device = open_backend("cpu")
        self.gain = normal(COLS)
        self.blocks = self.device.encode(normal(ROWS, COLS), "q8_0")
        header = b"GGUF" + struct.pack("<IQQ", 3, 2, 2)
        header += text("big") + struct.pack("<IQ", U64, 2**63 + 1)
        header += text("words") + struct.pack("<IIQ", ARRAY, STRING, 2) + text("a") + text("bc")
        header += text("gain") + struct.pack("<IQIQ", 1, COLS, F32, 0)
        header += text("matrix") + struct.pack("<IQQIQ", 2, COLS, ROWS, Q8_0, self.gain.nbytes)
        header += bytes(-len(header) % 32)
        self.path = Path(self.enterContext(tempfile.TemporaryDirectory()), "model.gguf")
        self.path.write_bytes(header + self.gain.tobytes() + self.blocks.tobytes())

    def test_weights_load(self) -> None:
        x = normal(2, COLS)
        y = self.device.matmul(x, self.device.load(self.path, "matrix"))
        assert_near(y, x @ normal(ROWS, COLS).T)
        self.assertRaises(KeyError, self.device.load, self.path, "absent")

    def test_contents_outlive_the_file_object(self) -> None:
        file = quadriga.GgufFile(self.path)
        self.assertEqual(file.metadata, {"big": 2**63 + 1, "words": ["a", "bc"]})
        gain, matrix = file.tensors.values()
        del file
        assert_array_equal(gain.numpy(), self.gain)
        self.assertEqual((matrix.type, matrix.shape), ("q8_0", (ROWS, COLS)))
        self.assertRaises(quadriga.UnsupportedError, matrix.numpy)

    def test_damaged_files(self) -> None:
        whole = self.path.read_bytes()
        for size in (0, 30, len(whole) - 1):
            self.path.write_bytes(whole[:size])
            self.assertRaises(quadriga.BadFileError, quadriga.GgufFile, self.path)
