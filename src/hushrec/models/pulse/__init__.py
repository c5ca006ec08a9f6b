"""The pulse: one small sum a day, which gives trends and tells how good the lists are."""
