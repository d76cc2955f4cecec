"""Linear SVMs on sparse rows."""
