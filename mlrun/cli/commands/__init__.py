"""One module for each command, named as the command is. A new file here is all that a new command takes."""
