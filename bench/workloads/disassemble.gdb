# SPDX-License-Identifier: MIT
# Lists and disassembles the functions of the program that gdb has loaded, several times over.
set $round = 0
while $round++ < 40
  info functions tree
  x/60000i main
end
