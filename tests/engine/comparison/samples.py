from PIL import Image
from skimage import data


def photograph(index, height=40, width=48):
    return data.chelsea()[60 + 9 * index :, 120 + 7 * index :][:height, :width].copy()


def write(folder, images):
    for name, pixels in images.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / name)
    return folder
