from hypothesis import given
from hypothesis import strategies as st

from wsau_app.core.undo import UndoStack


class Editor:
    def __init__(self):
        self.value = 0
        self.is_writable = True
        self.history = UndoStack(self.restore)

    def restore(self, value):
        if not self.is_writable:
            return None
        replaced = self.value
        self.value = value
        return replaced


@given(st.lists(st.sampled_from(["edit", "undo", "redo", "toggle"])))
def test_undo_stack_matches_a_cursor_into_a_list_of_versions(actions):
    editor = Editor()
    versions = [0]
    cursor = 0
    for value, action in enumerate(actions, 1):
        match action:
            case "toggle":
                editor.is_writable = not editor.is_writable
            case "edit" if editor.is_writable:
                editor.history.push(editor.restore(value))
                cursor += 1
                versions[cursor:] = [value]
            case "undo":
                editor.history.undo()
                if editor.is_writable:
                    cursor = max(0, cursor - 1)
            case "redo":
                editor.history.redo()
                if editor.is_writable:
                    cursor = min(len(versions) - 1, cursor + 1)
        assert editor.value == versions[cursor]
        assert editor.history.can_undo == (cursor > 0)
        assert editor.history.can_redo == (cursor < len(versions) - 1)
