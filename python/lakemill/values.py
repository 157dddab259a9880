"""Python's values as the server takes them."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

from lakemill.errors import NotSupportedError

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def plain(value: Any) -> Any:
    """For `json.dumps`. A time with no zone is in this process's."""
    if isinstance(value, datetime):
        return (value.astimezone(UTC) - EPOCH) // timedelta(milliseconds=1)
    if isinstance(value, date | Decimal):
        return str(value)
    if hasattr(value, "item"):
        return value.item()
    raise NotSupportedError(f"a {type(value).__name__} cannot be sent to Lakemill")


def parameter(value: Any) -> tuple[str, Any]:
    """Its SQL type, and it in JSON. A time with no zone is in the session's."""
    match value:
        case None:
            return "void", None
        case bool():
            return "boolean", value
        case int():
            return "int" if -(2**31) <= value < 2**31 else "bigint", value
        case float():
            return "double", str(value)
        case str():
            return "string", value
        case Decimal():
            whole, _, fraction = f"{abs(value):f}".partition(".")
            return f"decimal({len(whole) + len(fraction)},{len(fraction)})", f"{value:f}"
        case datetime():
            return "timestamp", value.isoformat()
        case date():
            return "date", value.isoformat()
        case _:
            return parameter(plain(value))
