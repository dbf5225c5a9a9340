"""The menu bar and its keyboard shortcuts."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import QAction, QActionGroup, QDesktopServices, QKeySequence
from PySide6.QtWidgets import QMenu, QMessageBox

from wsau_app import __version__
from wsau_app.core.facs import ACTION_UNITS, format_au
from wsau_app.core.paths import get_data_directory
from wsau_app.gui.label.page import LabelPage
from wsau_app.gui.manual import ManualDialog
from wsau_app.gui.review.corrections_editor import CorrectionsEditor
from wsau_app.gui.shared.controls import add_action, escape_mnemonics, populate_on_show
from wsau_app.gui.shared.messages import request_confirmation
from wsau_app.gui.shared.theme import THEME_NAMES, theme
from wsau_app.gui.window import MainWindow
from wsau_app.storage.cache import clear_cache

_Key = QKeySequence.StandardKey
_MANUAL_PATHS_BY_PAGE = {
    "live": "docs/live.md",
    "review": "docs/review.md",
    "label": "docs/training.md",
    "train": "docs/training.md",
    "export": "docs/export.md",
    "study": "docs/study.md",
}
_ABOUT_HTML = f"""<h3>wsau {__version__}</h3>
<p>Facial action units, learnt from expression labels alone. No face or usage data leaves this
computer.</p>
<p>Action units are movements, not emotions. wsau is not a medical device.</p>
<p>Built on the method of Wang, Peng, Chen and Ji (2018), doi:10.1109/TCYB.2018.2868194, and on
MediaPipe, OpenCV, FFmpeg and Qt.</p>"""


def add_menus(window: MainWindow) -> None:
    menu_bar = window.menuBar()
    _populate_file_menu(window, menu_bar.addMenu("&File"))
    _populate_edit_menu(window, menu_bar.addMenu("&Edit"))
    _populate_view_menu(window, menu_bar.addMenu("&View"))
    _populate_play_menu(window, menu_bar.addMenu("&Play"))
    _populate_help_menu(window, menu_bar.addMenu("&Help"))


def _restrict_to_pages(window: MainWindow, pages: tuple[str, ...], actions: list[QAction]) -> None:
    """Enable `actions` only on `pages`, so that widgets on other pages receive their keys.

    The label grid, for example, needs the arrow keys.
    """

    def update_enabled() -> None:
        for action in actions:
            action.setEnabled(window.current_page in pages)

    window.page_changed.connect(update_enabled)
    update_enabled()


def _add_dynamic_submenu(
    menu: QMenu, title: str, get_names: Callable[[], list[str]], on_select: Callable[[str], None]
) -> None:
    """Add a submenu that calls `get_names` for its items each time it opens."""

    def populate_submenu(submenu: QMenu) -> None:
        for name in get_names():
            add_action(submenu, escape_mnemonics(name), partial(on_select, name))
        if submenu.isEmpty():
            submenu.addAction("None").setEnabled(False)

    populate_on_show(menu.addMenu(title), populate_submenu)


def _populate_file_menu(window: MainWindow, menu: QMenu) -> None:
    preferences = window.workspace.preferences
    library = window.workspace.library

    def start_export() -> None:
        review = window.workspace.review
        if window.current_page == "review" and review.is_finished and review.path:
            window.review.prompt_to_export()
        else:
            window.show_page("export")

    def open_data_directory() -> None:
        QDesktopServices.openUrl(QUrl.fromLocalFile(get_data_directory()))

    def confirm_baseline_deletion(name: str) -> None:
        question = f"Delete the resting face of “{name}”?"
        request_confirmation(window, question, "Delete", lambda: library.delete_baseline(name))

    def start_clearing_cache() -> None:
        window.workspace.tasks.start_task(lambda _: clear_cache(), report_removed_size)

    def report_removed_size(byte_count: int) -> None:
        notice = f"Removed {byte_count / 1e6:.1f} MB of cached face data."
        window.notification_banner.show_notice(notice)

    add_action(menu, "&Open Video or Picture…", window.prompt_for_file, _Key.Open)
    add_action(menu, "Open &Folder to Label…", window.prompt_for_directory, "Ctrl+Shift+O")
    add_action(menu, "Open &Study…", window.prompt_for_study)
    add_action(menu, "Open &Model…", window.train.model_list.open_model)
    _add_dynamic_submenu(menu, "Open &Recent", lambda: preferences.recent_paths, window.open_source)
    menu.addSeparator()
    add_action(menu, "Mar&kers and Streams…", window.live.open_streams_dialog)
    add_action(menu, "&Export…", start_export, "Ctrl+E")
    save_timeline_action = add_action(
        menu, "Save the &Timeline as a Figure…", window.review.prompt_to_save_timeline
    )
    _restrict_to_pages(window, ("review",), [save_timeline_action])
    menu.addSeparator()
    add_action(menu, "Show Saved Models and Resting Faces", open_data_directory)
    _add_dynamic_submenu(
        menu, "Delete Resting Face", lambda: library.baseline_names, confirm_baseline_deletion
    )
    add_action(menu, "Clear Recent Files", lambda: preferences.set("recent", []))
    add_action(menu, "&Clear Cached Face Data", start_clearing_cache)
    menu.addSeparator()
    add_action(menu, "&Quit", window.close, "Ctrl+Q").setMenuRole(QAction.MenuRole.QuitRole)


def _populate_edit_menu(window: MainWindow, menu: QMenu) -> None:
    corrections_editor = window.workspace.review.corrections_editor
    correction_bar = window.review.correction_bar
    extend_selection = window.review.extend_selection_to_playhead

    def get_active_editor() -> LabelPage | CorrectionsEditor:
        return window.label if window.current_page == "label" else corrections_editor

    undo_action = add_action(menu, "&Undo", lambda: get_active_editor().undo(), _Key.Undo)
    redo_action = add_action(menu, "&Redo", lambda: get_active_editor().redo())
    redo_action.setShortcuts(_Key.Redo)
    _restrict_to_pages(window, ("label", "review"), [undo_action, redo_action])
    select_all_action = add_action(menu, "Select &All", window.label.grid.selectAll, _Key.SelectAll)
    _restrict_to_pages(window, ("label",), [select_all_action])
    menu.addSeparator()
    correction_actions = [
        add_action(menu, "Select From This Frame", partial(extend_selection, 0), "I"),
        add_action(menu, "Select Up To This Frame", partial(extend_selection, 1), "O"),
        add_action(menu, "Select Nothing", partial(corrections_editor.select_item, None), "Esc"),
        add_action(menu, "Add an Event of the Chosen AU", correction_bar.add_event, "A"),
        add_action(menu, "Trim Its Event to the Selection", correction_bar.trim_event, "R"),
        add_action(menu, "Delete", correction_bar.delete_selected, _Key.Delete),
    ]
    _restrict_to_pages(window, ("review",), correction_actions)


def _populate_view_menu(window: MainWindow, menu: QMenu) -> None:
    review = window.review

    def select_theme(name: str) -> None:
        window.workspace.preferences.set("theme", name)
        theme.apply(name)

    def toggle_full_screen() -> None:
        window.setWindowState(window.windowState() ^ Qt.WindowState.WindowFullScreen)

    for page_number, page in enumerate(window.pages, 1):
        add_action(menu, page.capitalize(), partial(window.show_page, page), f"Ctrl+{page_number}")
    menu.addSeparator()
    review_actions = [
        add_action(menu, "Zoom Timeline In", lambda: review.timeline.zoom_view(0.5), _Key.ZoomIn),
        add_action(menu, "Zoom Timeline Out", lambda: review.timeline.zoom_view(2), _Key.ZoomOut),
        add_action(menu, "Larger Timeline, or the Weights", review.toggle_weights_panel, "T"),
        add_action(menu, "Hide or Show the Overlay", review.face_view.toggle_overlay, "H"),
    ]
    _restrict_to_pages(window, ("review",), review_actions)
    menu.addSeparator()
    theme_group = QActionGroup(menu)
    for name in THEME_NAMES:
        action = add_action(menu, f"{name.capitalize()} Theme", partial(select_theme, name))
        theme_group.addAction(action)
        action.setCheckable(True)
        action.setChecked(name == theme.name)
    add_action(menu, "Full Screen", toggle_full_screen, "F11")


def _populate_play_menu(window: MainWindow, menu: QMenu) -> None:
    review = window.review
    player = window.workspace.review.player

    def toggle_playback() -> None:
        if window.current_page == "live":
            window.live.toggle_pause()
        else:
            review.toggle_playback()

    play_action = add_action(menu, "Play or Pause", toggle_playback, "Space")
    _restrict_to_pages(window, ("live", "review"), [play_action])
    player_actions = [
        add_action(menu, "One Frame Back", partial(player.step_frames, -1), "Left"),
        add_action(menu, "One Frame On", partial(player.step_frames, 1), "Right"),
        add_action(menu, "Previous Event", partial(review.jump_to_event, False), "Ctrl+Left"),
        add_action(menu, "Next Event", partial(review.jump_to_event, True), "Ctrl+Right"),
        add_action(menu, "To the Start", lambda: player.seek_frame(0), "Home"),
        add_action(menu, "Slower", partial(player.change_speed, -1), "["),
        add_action(menu, "Faster", partial(player.change_speed, 1), "]"),
        add_action(menu, "Mute or Sound", review.toggle_mute, "M"),
    ]
    _restrict_to_pages(window, ("review",), player_actions)


def _populate_help_menu(window: MainWindow, menu: QMenu) -> None:
    def show_manual() -> None:
        ManualDialog(window, _MANUAL_PATHS_BY_PAGE[window.current_page]).show()

    def show_action_units() -> None:
        rows = "".join(
            f"<tr><td><b>{format_au(au)}</b></td><td><nobr>{name}</nobr></td>"
            f"<td><nobr>{description}</nobr></td></tr>"
            for au, (name, description) in ACTION_UNITS.items()
        )
        QMessageBox.about(window, "Action units", f'<table cellspacing="4">{rows}</table>')

    def show_about() -> None:
        QMessageBox.about(window, "About wsau", _ABOUT_HTML)

    add_action(menu, "The &Manual", show_manual, "F1")
    add_action(menu, "The &Action Units", show_action_units)
    add_action(menu, "Try the &Sample", window.open_sample)
    add_action(menu, "About wsau", show_about).setMenuRole(QAction.MenuRole.AboutRole)
