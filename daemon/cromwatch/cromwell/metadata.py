"""Metadata text, saved or from Cromwell, to a Document, within limits of size and depth."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from cromwatch.cromwell.document import UNDECODABLE, Document, Faults, decode
from cromwatch.errors import BadInput, Outage
from cromwatch.model import MIB

MAX_DOCUMENT_BYTES = 1024 * MIB
MAX_SUBWORKFLOW_DEPTH = 50


class Reply(msgspec.Struct):
    """A workflow as Cromwell served it, not yet decoded."""

    workflow_id: str
    text: bytes
    faults: Faults  # what Cromwell would not serve

    def take_text(self) -> bytes:
        """Lets go of it, since it can be large and reading the logs can be slow."""
        text, self.text = self.text, b""
        return text


def refuse_size(size: int) -> None:
    if size > MAX_DOCUMENT_BYTES:
        raise BadInput(f"the metadata is over the limit of {MAX_DOCUMENT_BYTES // MIB} MiB")


def refuse_depth(depth: int) -> None:
    if depth > MAX_SUBWORKFLOW_DEPTH:
        raise BadInput(f"subworkflows are nested past the limit of {MAX_SUBWORKFLOW_DEPTH} levels")


@contextmanager
def refusing_deep_json() -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise BadInput("the metadata is nested too deeply to be Cromwell's") from None


def parse_saved(text: bytes, faults: Faults) -> Document:
    refuse_size(len(text))
    try:
        document = decode(text.removeprefix(BOM_UTF8), Document, "workflow", faults)
    except msgspec.ValidationError:
        raise BadInput("not Cromwell metadata: expected one JSON object for one workflow") from None
    except UNDECODABLE as error:
        raise BadInput(f"not valid JSON in UTF-8, or cut off: {error}") from None
    if document.status in ("fail", "error"):
        raise BadInput(f"an error reply from Cromwell, not metadata: {_explain_error(document.message)}")
    refuse_deleted(document)
    if not (document.id or "").strip():
        raise BadInput("no workflow id: save the reply of /api/workflows/v1/<id>/metadata, with its id key")
    if not (document.calls or document.status):
        raise BadInput("not Cromwell metadata: it has neither a status nor calls")
    return document


def parse_reply(reply: bytes, faults: Faults) -> Document:
    try:
        return decode(reply, Document, "workflow", faults)
    except UNDECODABLE:
        raise Outage("Cromwell's reply was cut off or is not JSON") from None


def refuse_deleted(document: Document) -> None:
    if document.is_deleted:
        raise BadInput("Cromwell has archived this workflow's metadata and deleted it from its database")


def _explain_error(message: str | None) -> str:
    if "Unrecognized workflow ID" in (message or ""):
        return "it did not know the workflow id, or not yet. Save the metadata again"
    if "exceeds configured limit" in (message or ""):
        return "the workflow is over its row limit. `cromwatch retry ID` has the daemon fetch it in pieces"
    return "save the metadata again"
