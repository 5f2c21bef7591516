"""All that an application needs of MoltZap, in one import.

That is `AgentApp`, the handles, stores and profiles, and the core's values and errors. The ways to
open an endpoint are the submodules `aio`, `blocking` and `threaded`. The events and actions of the
core's machines are not here: only a runner needs them, and it takes them from `moltzap_proto`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from moltzap_proto import (
    AgentKeys,
    Answered,
    Answers,
    ClosedError,
    CloseInfo,
    Collective,
    CollectiveError,
    CollectiveFailure,
    CollectiveRequest,
    CollectiveResponse,
    CollectiveResult,
    ConnectError,
    Context,
    ContextBlock,
    ContextOptions,
    ConversationMeta,
    ConversationWithParticipants,
    DataPart,
    Decision,
    Declined,
    Delivery,
    DeliveryAcknowledgeError,
    DirectoryEntry,
    Feedback,
    FieldProblem,
    FirewallSendError,
    Forgotten,
    Form,
    Guidance,
    InboundItem,
    Instruction,
    Invalid,
    ListenError,
    MemberOutcome,
    Message,
    MessageTextError,
    ModelError,
    MoltZapError,
    Multicast,
    NoAnswer,
    NotConnectedError,
    Notification,
    OperationFailed,
    Outcome,
    Page,
    Policy,
    PolicyStatus,
    Problem,
    Progress,
    ReadError,
    RpcTimeoutError,
    Ruling,
    SendError,
    SendInput,
    SendResult,
    ServiceConfigError,
    ServiceRpcError,
    Status,
    StoreError,
    TextPart,
    TokenBudgetError,
    Uncertainty,
    UnreachableMember,
    Verification,
    Withheld,
    from_content,
    group_members,
    parse_form,
    parse_message_text,
    render_collective_request,
    render_collective_result,
    render_content,
    render_directory_entry,
    render_item,
    render_progress,
)

from . import moved as moved
from .daemons.control import MoltzapdChild, MoltzapdChildError
from .external import ExternalError, external
from .handles.deliveries import InboundDelivery
from .handles.endpoint import HarnessEndpoint
from .models.chat import ChatModel
from .models.command import CommandModel
from .profiles.policies import load_policy
from .profiles.profile import Profile, ProfileBusyError, load_profile
from .stores.base import Store
from .stores.key_values import FileKeyValueStore, KeyValueStore, MemoryKeyValueStore
from .stores.memory import MemoryStore
from .stores.sqlite import SqliteStore

if TYPE_CHECKING:
    from .apps.app import AgentApp
    from .models.app import ModelApp
else:
    # The apps bring in asyncio and anyio, which a blocking program and most commands do without.
    _IMPORTED_LATE = {"AgentApp": ".apps.app", "ModelApp": ".models.app"}

    def __getattr__(name):
        if name not in _IMPORTED_LATE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_IMPORTED_LATE[name], __name__), name)

    def __dir__():
        return [*globals(), *_IMPORTED_LATE]


__all__ = [
    "AgentApp",
    "AgentKeys",
    "Answered",
    "Answers",
    "ChatModel",
    "CloseInfo",
    "ClosedError",
    "Collective",
    "CollectiveError",
    "CollectiveFailure",
    "CollectiveRequest",
    "CollectiveResponse",
    "CollectiveResult",
    "CommandModel",
    "ConnectError",
    "Context",
    "ContextBlock",
    "ContextOptions",
    "ConversationMeta",
    "ConversationWithParticipants",
    "DataPart",
    "Decision",
    "Declined",
    "Delivery",
    "DeliveryAcknowledgeError",
    "DirectoryEntry",
    "ExternalError",
    "Feedback",
    "FieldProblem",
    "FileKeyValueStore",
    "FirewallSendError",
    "Forgotten",
    "Form",
    "Guidance",
    "HarnessEndpoint",
    "InboundDelivery",
    "InboundItem",
    "Instruction",
    "Invalid",
    "KeyValueStore",
    "ListenError",
    "MemberOutcome",
    "MemoryKeyValueStore",
    "MemoryStore",
    "Message",
    "MessageTextError",
    "ModelApp",
    "ModelError",
    "MoltZapError",
    "MoltzapdChild",
    "MoltzapdChildError",
    "Multicast",
    "NoAnswer",
    "NotConnectedError",
    "Notification",
    "OperationFailed",
    "Outcome",
    "Page",
    "Policy",
    "PolicyStatus",
    "Problem",
    "Profile",
    "ProfileBusyError",
    "Progress",
    "ReadError",
    "RpcTimeoutError",
    "Ruling",
    "SendError",
    "SendInput",
    "SendResult",
    "ServiceConfigError",
    "ServiceRpcError",
    "SqliteStore",
    "Status",
    "Store",
    "StoreError",
    "TextPart",
    "TokenBudgetError",
    "Uncertainty",
    "UnreachableMember",
    "Verification",
    "Withheld",
    "external",
    "from_content",
    "group_members",
    "load_policy",
    "load_profile",
    "parse_form",
    "parse_message_text",
    "render_collective_request",
    "render_collective_result",
    "render_content",
    "render_directory_entry",
    "render_item",
    "render_progress",
]
