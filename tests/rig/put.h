/* Writing to the kernel's files. */
#pragma once
#include <err.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define RIG_FAILED 125

/* Appends to a file. Returns nonzero if that fails, with errno set. */
static int try_put(const char *dir, const char *name, const char *text) {
    char path[640];
    snprintf(path, sizeof path, "%s/%s", dir, name);
    int file = open(path, O_WRONLY | O_APPEND | O_CREAT, 0644);
    if (file < 0) return -1;
    int failed = write(file, text, strlen(text)) < 0;
    return close(file) || failed;
}

__attribute__((format(printf, 3, 4))) static void put(const char *dir, const char *name, const char *format, ...) {
    char text[16384];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    if (try_put(dir, name, text)) err(RIG_FAILED, "%s/%s", dir, name);
}
