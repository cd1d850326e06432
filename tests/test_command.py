"""The quadriga command, as scripts meet it. Usage: test_command.py BUILD_FOLDER"""

import json
import os
import platform
import random
import resource
import shlex
import shutil
import struct
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

from gguf_writer import F32, Tensor, gguf_bytes, gguf_text

BUILD = Path(sys.argv.pop(1)).resolve()
HOSTILE_NAME = "blk.0.\x1b[2J\"; $(x) '.weight"
ROWS, COLS = 48, 256


def run(*arguments: object, program: str = "quadriga", **settings: Any) -> Any:
    command = [str(BUILD / program), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **settings)


def model_bytes(first_weight: float = 0.5) -> bytes:
    """A model of two F32 matrices."""
    source = random.Random(1)
    tensors = {}
    for name in ("blk.0.attn_q.weight", HOSTILE_NAME):
        values = [first_weight] + [source.gauss(0, 0.05) for _ in range(ROWS * COLS - 1)]
        tensors[name] = Tensor((ROWS, COLS), F32, struct.pack(f"<{len(values)}f", *values))
    return gguf_bytes({"general.architecture": "llama"}, tensors)


class CommandCase(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)
        self.model = self.folder / "in.gguf"
        self.output = self.folder / "out.gguf"
        self.model.write_bytes(model_bytes())

    def expect(self, result: Any, code: int, words: str = "") -> None:
        self.assertEqual(result.returncode, code, result.stdout + result.stderr)
        self.assertIn(words, result.stderr)


class CommandTest(CommandCase):
    def quantize(self, *arguments: object, **settings: Any) -> Any:
        return run("quantize", "-d", "cpu", self.model, *arguments, **settings)

    def test_exit_codes_name_the_cause(self) -> None:
        self.expect(run("--version"), 0)
        self.expect(run("bench", "--shape", "12"), 2, "--shape")
        self.expect(run("bench", "--type", "q9_z"), 2, "q9_z")
        self.expect(run("bench", "-d", "cuda:99"), 3, "cuda")
        self.expect(run("bench", self.folder / "absent.gguf"), 4, "absent.gguf")
        self.model.write_bytes(model_bytes()[:-1])
        self.expect(run("check", self.model), 4, "in.gguf")

    def test_bench_takes_any_shape(self) -> None:
        result = run("bench", "-d", "cpu", "--shape", "1000x2304", "--batch", "1,7", "--json")
        self.expect(result, 0)
        results = json.loads(result.stdout)["results"]
        self.assertEqual([entry["batch"] for entry in results], [1, 7])

    def test_loaders_without_drivers_give_reasons(self) -> None:
        variables = ["VK_DRIVER_FILES", "VK_ICD_FILENAMES", "OCL_ICD_VENDORS", "QUADRIGA_NVRTC"]
        bare = os.environ | dict.fromkeys(variables, str(self.folder / "absent"))
        devices = json.loads(run("devices", "--json", env=bare).stdout)["devices"]
        self.assertEqual([entry["name"] for entry in devices if entry["available"]], ["cpu"])
        missing = {entry["backend"] for entry in devices if entry.get("reason")}
        self.assertEqual(missing, {"cuda", "vulkan", "opencl"})
        self.expect(run("bench", "-d", "vulkan:0", env=bare), 3, "vulkan")
        self.assertRegex(run("check", "--case", "one-block", env=bare).stdout, "vulkan +skipped")

    @unittest.skipUnless(platform.machine() == "x86_64" and shutil.which("qemu-x86_64"), "no QEMU")
    def test_a_processor_without_avx_works(self) -> None:
        command = ["qemu-x86_64", "-cpu", "qemu64", str(BUILD / "quadriga"), "check", "-d"]
        for device, code in (("cpu", 0), ("cpu/avx2", 3)):
            arguments = [*command, device, "--case", "*q4_k/*"]
            self.expect(subprocess.run(arguments, capture_output=True, text=True), code)

    def test_check_catches_a_wrong_kernel_and_replays_it(self) -> None:
        arguments = ["check", "-d", "cpu/plain", "--case", "q4_k/gated", "--seed", 7, "--json"]
        self.expect(run(*arguments), 0)
        result = run(*arguments, program="quadriga-planted")
        self.expect(result, 1)
        failure = json.loads(result.stdout)["failures"][0]
        self.assertEqual((failure["seed"], failure["worst"]["column"]), (7, 2))
        replay = run(*shlex.split(failure["replay"])[1:], "--json", program="quadriga-planted")
        self.assertEqual(json.loads(replay.stdout)["failures"], [failure])

    def test_a_quantized_model_passes_check(self) -> None:
        self.expect(self.quantize(self.output), 0)
        self.assertLess(self.output.stat().st_size, self.model.stat().st_size / 6)
        self.assertIn(gguf_text("llama"), self.output.read_bytes())
        self.expect(run("check", self.output), 0)

    def test_the_example_reads_a_weight(self) -> None:
        result = run(self.model, "blk.0.attn_q.weight", program="example-matmul")
        self.assertEqual(float(result.stdout.split()[-1]), 0.5)

    def test_names_stay_text(self) -> None:
        result = self.quantize(self.output)
        self.assertIn("[2J", result.stdout)
        self.assertNotIn("\x1b", result.stdout + result.stderr)
        tensors = json.loads(self.quantize(self.output, "--force", "--json").stdout)["tensors"]
        self.assertEqual(tensors[1]["tensor"], HOSTILE_NAME)

    def test_quantize_replaces_only_on_request_and_never_its_input(self) -> None:
        self.output.write_text("precious")
        self.expect(self.quantize(self.output), 2, "--force")
        self.assertEqual(self.output.read_text(), "precious")
        link = self.folder / "link.gguf"
        link.symlink_to(self.model)
        self.expect(self.quantize(link, "--force"), 2, "is the input")
        self.assertEqual(self.model.read_bytes(), model_bytes())

    def test_a_failed_quantize_leaves_everything_as_it_was(self) -> None:
        def limit_file_size() -> None:
            resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

        self.output.write_text("precious")
        self.expect(self.quantize(self.output, "--force", preexec_fn=limit_file_size), 4, "write")
        self.model.write_bytes(model_bytes(float("nan")))
        self.expect(self.quantize(self.output, "--force"), 4, "NaN")
        self.assertEqual(self.output.read_text(), "precious")
        self.assertEqual(set(self.folder.iterdir()), {self.model, self.output})


if __name__ == "__main__":
    unittest.main(verbosity=2)
