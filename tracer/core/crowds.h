/* Keeps the number of file names in a trace bounded. For the writer only. */
#pragma once

/* If `path` lies in a directory that has too many names already, it becomes that directory, a slash and an asterisk. */
void gv_bound_file_name(char *path);
