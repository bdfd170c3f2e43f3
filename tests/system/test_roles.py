"""Every method and property against every role, on one's own task and on another's."""

import contextlib
from xml.etree import ElementTree

import dbus
import pytest

from people import members, outcome

# Each has that role alone.
USER, AUDITOR, APPROVER, ADMIN, ROOT, NOBODY = EVERYONE = "alice", "auditor", "approver", "chief", "root", "stranger"

ADMINS = {ADMIN, ROOT}
RUN, AUDIT, APPROVE = ADMINS | {USER}, ADMINS | {AUDITOR}, ADMINS | {APPROVER}
READ = RUN | AUDIT
ANY = READ | APPROVE

# Who may call each method of the manager, or read each property.
MANAGER = {
    **dict.fromkeys(["Run", "CreateTask", "SetSecret", "RemoveSecret", "ListSecrets", "CreateVolume", "RemoveVolume"],
                    RUN),
    **dict.fromkeys(["GetTask", "ListTasks", "ListQuotas", "ListVolumes", "OpenAudit", "ReadAudit", "ReadMetrics"],
                    READ),
    **dict.fromkeys(["ListBlocks", "ListProfileSecrets"], AUDIT),
    **dict.fromkeys(["Approve", "Deny"], APPROVE),
    **dict.fromkeys(["Block", "Unblock", "SetProfileSecret", "RemoveProfileSecret"], ADMINS),
    **dict.fromkeys(["ImportImage", "ImportImageFd", "CommitImage", "ListImports", "RemoveImage", "PruneImages"],
                    ADMINS),
    "ListImages": READ, "ListPools": READ, "DropPools": RUN,
    **dict.fromkeys(["ListApprovals", "Subscribe", "Unsubscribe", "Version"], ANY),
}

# The same for their own task. Another's is hidden from USER.
TASK = {
    **dict.fromkeys(["Exec", "Spawn", "Attach", "ReadOutput", "WriteInput", "Signal", "Resize", "Wait", "WriteFile",
                     "ReadFile", "ListDirectory", "Stat", "Remove", "Import", "Export", "Expose", "Annotate",
                     "RequestApproval", "ListCommands", "Freeze", "Thaw", "Stop"], RUN),
    **dict.fromkeys(["Snapshot", "Rollback", "RemoveSnapshot", "Fork", "Diff", "ReadDiff"], RUN),
    "ListSnapshots": READ, "Warm": READ,
    **dict.fromkeys(["Subscribe", "Unsubscribe", "Id", "Name", "Owner", "OwnerUID", "Agent", "Profile", "Unit",
                     "Isolation", "Image", "Labels", "Limits", "Startup", "StartTimestamp", "State",
                     "Result", "Held", "Usage"],
                    READ),
}

# Arguments that no call gets far with. Whoever may make it has the answer that root has.
HARMLESS = {"s": "", "as": [], "a{sv}": {"NoSuchOption": True}, "a{ss}": {"": ""}, "b": False,
            **dict.fromkeys("iqtu", 0)}


def introspect(target):
    return ElementTree.fromstring(target.send(dbus.INTROSPECTABLE_IFACE, "Introspect", ""))


def members_of(target):
    """The types of each method's arguments, and None for a property."""
    interface, = (node for node in introspect(target).iter("interface")
                  if not node.get("name").startswith("org.freedesktop.DBus."))
    assert interface.get("name") == target.interface
    return {**{node.get("name"): [argument.get("type") for argument in node if argument.get("direction") == "in"]
               for node in interface.iter("method")},
            **{node.get("name"): None for node in interface.iter("property")}}


def attempt(target, member, types):
    if types is None:
        return outcome(target.get, member)
    with open("/dev/null") as null:
        arguments = [dbus.types.UnixFd(null) if kind == "h" else HARMLESS[kind] for kind in types]
        return outcome(target.send, target.interface, member, "".join(types), *arguments)


@pytest.fixture(scope="module")
def tasks(users, manager):
    """The ID of a task of each, and of bob. Some could start theirs only because they had the role then."""
    ids = {}
    with members("cordon", NOBODY, AUDITOR, APPROVER):
        for name in *EVERYONE, "bob":
            with contextlib.closing(getattr(users, name).connect()) as theirs:
                ids[name] = theirs.create(ScratchSize="16M").id
    yield ids
    for task in ids.values():
        manager.task(task).stop()


@pytest.fixture(scope="module")
def connections(users, tasks):
    with contextlib.ExitStack() as stack:
        yield {name: stack.enter_context(contextlib.closing(getattr(users, name).connect())) for name in EVERYONE}


def test_the_tables_have_every_member(manager, tasks):
    assert set(members_of(manager)) == set(MANAGER)
    assert set(members_of(manager.task(tasks["bob"]))) == set(TASK)


def test_each_member_of_the_manager_against_each_role(manager, connections):
    found, expected = {}, {}
    for member, types in members_of(manager).items():
        roots = attempt(manager, member, types)
        assert roots not in ("AccessDenied", "UnknownMethod", "InvalidArgs", "Failed"), member
        for name in set(EVERYONE) - {ROOT}:
            found[member, name] = attempt(connections[name], member, types)
            expected[member, name] = roots if name in MANAGER[member] else "AccessDenied"
    assert found == expected


def refusal(member, name, is_own):
    if name == USER and not is_own:
        return "NoSuchTask"
    return None if name in TASK[member] else "AccessDenied"


@pytest.mark.parametrize("is_own", [True, False], ids=["own", "another's"])
def test_each_member_of_a_task_against_each_role(manager, connections, tasks, is_own):
    everything = members_of(manager.task(tasks["bob"]))
    roots = {member: attempt(manager.task(tasks["bob"]), member, types)
             for member, types in everything.items() if member != "Stop"}
    assert not {"AccessDenied", "NoSuchTask", "UnknownMethod", "InvalidArgs", "Failed"} & set(roots.values()), roots

    found, expected = {}, {}
    for name in EVERYONE:
        task = connections[name].task(tasks[name if is_own else "bob"])
        for member, types in everything.items():
            if member != "Stop" or refusal(member, name, is_own):
                found[member, name] = attempt(task, member, types)
                expected[member, name] = refusal(member, name, is_own) or roots[member]
        for member, call in (("GetAll", lambda: task.send(dbus.PROPERTIES_IFACE, "GetAll", "s", "")),
                             ("Introspect", lambda: introspect(task))):
            found[member, name], expected[member, name] = outcome(call), refusal("Id", name, is_own) or "ok"
    assert found == expected


def test_each_role_lists_the_tasks_that_it_may_see(connections, tasks):
    for name, connection in connections.items():
        visible = set(tasks.values()) if name in AUDIT else {tasks[name]} if name == USER else set()
        assert (set(connection.ids()) if name in READ else set()) == visible
        if name != NOBODY:
            tree = connection.connection.call_blocking("io.cordon1", "/io/cordon1/task", dbus.INTROSPECTABLE_IFACE,
                                                       "Introspect", "", ())
            assert {node.get("name") for node in ElementTree.fromstring(tree).findall("node")} == visible
    assert outcome(introspect, connections[NOBODY]) == "AccessDenied"


def test_anothers_task_looks_like_one_that_is_not_there(connections, tasks):
    def answers(name, task_id):
        task, seen = connections[name].task(task_id), []
        for call in (lambda: connections[name].call("GetTask", task_id), lambda: task.exec("true"),
                     lambda: task.get("Owner"), lambda: task.get("Nothing"), lambda: introspect(task),
                     lambda: task.send(task.interface, "Nothing", ""), lambda: task.send(task.interface, "Exec", ""),
                     lambda: task.send(dbus.PEER_IFACE, "Ping", "")):
            with pytest.raises(dbus.DBusException) as caught:
                call()
            seen.append(str(caught.value).replace(task_id, "ID"))
        return seen

    for name in USER, APPROVER, NOBODY:
        assert answers(name, tasks["bob"]) == answers(name, "0" * 12)


def test_those_who_may_stop_a_task_do(manager, connections, tasks):
    for name, owner in (USER, USER), (ADMIN, ADMIN), (ROOT, ROOT), (ADMIN, NOBODY), (ROOT, AUDITOR):
        connections[name].task(tasks[owner]).call("Stop")
    assert set(manager.ids()) == {tasks[APPROVER], tasks["bob"]}
