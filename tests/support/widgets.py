"""Operates widgets as a user does."""


def trigger_menu_action(button, text):
    """From a button's menu."""
    button.menu().aboutToShow.emit()
    next(action for action in button.menu().actions() if text in action.text()).trigger()
