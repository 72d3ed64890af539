"""An admin's commands: init, doctor and backup."""
