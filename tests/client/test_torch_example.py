import re

import numpy as np

from examples import train
from tests.samples import photo, write_folder


def test_the_example_learns_from_a_vault_as_from_its_folder(tmp_path, capsys):
    files = {
        f"{colour}/{n}.png": photo(n, 32, 32) // 2 + np.roll([120, 0, 0], shift).astype(np.uint8)
        for shift, colour in enumerate(["red", "green", "blue"])
        for n in range(40)
    }
    train.main([str(write_folder(tmp_path, files)), "--seeds", "1", "--epochs", "20"])
    found = dict(re.findall(r"(folder|vault): ([\d.]+)%", capsys.readouterr().out))
    assert found.keys() == {"folder", "vault"}
    assert min(map(float, found.values())) > 90
