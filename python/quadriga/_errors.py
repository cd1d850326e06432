"""An exception for each of the library's statuses."""


class Error(Exception):
    """The base of Quadriga's exceptions."""


class InvalidError(Error, ValueError):
    """An argument breaks a rule; nothing was done."""


class UnsupportedError(Error):
    """A valid request that this library or device cannot serve."""


class UnavailableError(Error):
    """No such device, driver or compiler on this machine."""


class OutOfMemoryError(Error, MemoryError):
    """On the host or the device."""


class DeviceError(Error):
    """A driver call failed."""


class BadFileError(Error):
    """A file is damaged."""


BY_STATUS = (
    Error,
    InvalidError,
    UnsupportedError,
    UnavailableError,
    OutOfMemoryError,
    DeviceError,
    BadFileError,
)
