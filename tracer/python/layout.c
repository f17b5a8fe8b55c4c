/* tests/training/programs/layout.c prints the row for a new version. */
#include "python/layout.h"

static const struct py_layout layouts[] = {
    {.minor = 10, .state_ident = 176, .state_frame = 24, .frame_back = 24, .frame_code = 32, .frame_position = 96,
     .code_file = 104, .code_name = 112, .code_first_line = 40, .code_lines = 120, .ascii_text = 48, .wide_text = 72, .frame_locals = 352},
    {.minor = 11, .state_ident = 152, .state_frame = 56, .cframe_frame = 8, .frame_back = 48, .frame_code = 32,
     .frame_position = 56, .frame_owner = 69, .code_units = 184, .code_file = 112, .code_name = 120, .code_first_line = 72,
     .code_lines = 136, .ascii_text = 48, .wide_text = 72, .frame_locals = 72, .code_qualified_name = 128},
    {.minor = 12, .state_ident = 136, .state_frame = 56, .cframe_frame = 0, .frame_back = 8, .frame_code = 0,
     .frame_position = 56, .frame_owner = 70, .code_units = 192, .code_file = 112, .code_name = 120, .code_first_line = 68,
     .code_lines = 136, .ascii_text = 40, .wide_text = 56, .frame_locals = 72, .code_qualified_name = 128},
    {.minor = 13, .state_ident = 152, .state_frame = 72, .frame_back = 8, .frame_code = 0, .frame_position = 56,
     .frame_owner = 70, .code_units = 200, .code_file = 112, .code_name = 120, .code_first_line = 68, .code_lines = 136,
     .ascii_text = 40, .wide_text = 56, .frame_locals = 72, .code_qualified_name = 128},
    {.minor = 14, .state_ident = 152, .state_frame = 72, .frame_back = 8, .frame_code = 0, .frame_position = 56,
     .frame_owner = 74, .code_units = 208, .code_file = 112, .code_name = 120, .code_first_line = 68, .code_lines = 136,
     .ascii_text = 40, .wide_text = 56, .frame_locals = 80, .code_qualified_name = 128},
};

const struct py_layout *py_layout_of(int major, int minor) {
    for (size_t i = 0; major == 3 && i < GV_LENGTH(layouts); i++)
        if (layouts[i].minor == minor) return &layouts[i];
    return NULL;
}
