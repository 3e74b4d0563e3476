/* mroce conform capture. */
#pragma once

int conform_capture_main(int argc, char **argv);
