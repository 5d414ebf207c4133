import errno
from hashlib import blake2b

import numpy as np
import pytest

from fastasc.data.dataset import Clip
from fastasc.data.outputs import replacing


def test_a_failure_to_write_names_the_target_and_not_its_draft(tmp_path):
    lost, folder, full = tmp_path / "lost" / "a", tmp_path / "folder", tmp_path / "full"
    folder.mkdir()
    for target in (lost, folder, full):
        with pytest.raises(OSError, match=target.name) as caught, replacing(target):
            if target == full:
                raise OSError(errno.ENOSPC, "No space left on device")
        assert caught.value.filename == str(target)
    assert [*tmp_path.iterdir()] == [folder]


def test_a_failure_of_another_file_keeps_its_name(tmp_path):
    with pytest.raises(FileNotFoundError, match="input"), replacing(tmp_path / "output"):
        (tmp_path / "input").read_bytes()
    assert not any(tmp_path.iterdir())


def test_a_fingerprint_stays_what_saved_models_hold(tmp_path):
    content = np.random.default_rng(0).bytes(16_000)
    (tmp_path / "a.wav").write_bytes(content)
    probes = b"".join(content[start : start + 512] for start in range(0, 16_000, 1000))
    expected = blake2b((16_000).to_bytes(8) + probes, digest_size=8).hexdigest()
    assert Clip(tmp_path / "a.wav", "a").fingerprint == int(expected, 16)


def test_deleted_clips_still_have_fingerprints_of_their_own(tmp_path):
    assert Clip(tmp_path / "a.wav", "a").fingerprint != Clip(tmp_path / "b.wav", "a").fingerprint
