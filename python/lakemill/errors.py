"""The exceptions that DB-API 2.0 names."""

import builtins


class Warning(builtins.Warning):
    """A notice of the server's, such as that a preview was cut."""


class Error(Exception):
    pass


class InterfaceError(Error):
    pass


class DatabaseError(Error):
    pass


class DataError(DatabaseError):
    pass


class OperationalError(DatabaseError):
    """The server cannot be reached, refuses the login, or had other work in the way."""


class IntegrityError(DatabaseError):
    pass


class InternalError(DatabaseError):
    pass


class ProgrammingError(DatabaseError):
    """The statement or the request is wrong."""


class NotSupportedError(DatabaseError):
    pass
