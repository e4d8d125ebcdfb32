"""Failures that a user can act on. Commands and the API show their message, never a traceback."""


class KithfaceError(Exception):
    """Bad input, or a state in which the request cannot be met."""

    status = 422
    """The HTTP status code."""


class NotFoundError(KithfaceError):
    """No person, data set or model version has the given name."""

    status = 404


class ConflictError(KithfaceError):
    """The request conflicts with what is stored."""

    status = 409


class TooLargeError(KithfaceError):
    """The input exceeds a stated limit."""

    status = 413


class ForbiddenError(KithfaceError):
    """The caller's role does not allow it."""

    status = 403


class UnavailableError(KithfaceError):
    """Something that the request needs is down or full. The same request may work later."""

    status = 503


class ModelChangedError(ConflictError):
    """Embeddings were computed by a model that has since stopped serving."""

    def __str__(self) -> str:
        return "The serving model changed during the request. Retry the request."
