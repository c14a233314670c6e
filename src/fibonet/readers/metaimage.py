"""MetaImage volumes, by SimpleITK."""

from functools import partial

from fibonet.readers import itk

read_volume = partial(itk.read_volume, image_io="MetaImageIO")
read_space = partial(itk.read_space, image_io="MetaImageIO")
