"""The two kinds of failure that fastasc reports. Each message names the cause and the way out."""


class InputError(ValueError):
    """A file, an array or a setting cannot be used."""


class DeviceError(RuntimeError):
    """The device that was asked for is missing, computes wrongly or is out of memory."""
