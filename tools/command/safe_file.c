#include "safe_file.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "output.h"

static char draft[PATH_MAX];

static void remove_draft_and_die(int signal_number)
{
    unlink(draft);
    signal(signal_number, SIG_DFL);
    raise(signal_number);
}

int safe_file_open(safe_file *file, const char *input)
{
    static const int fatal[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGBUS};
    struct stat existing;
    struct stat source;

    if (stat(file->path, &existing) == 0) {
        if (stat(input, &source) == 0 && source.st_dev == existing.st_dev &&
            source.st_ino == existing.st_ino)
            return complain(EXIT_USAGE, "%s is the input file", file->path);
        if (!S_ISREG(existing.st_mode))
            return complain(EXIT_USAGE, "%s exists and is not a regular file", file->path);
        if (!file->may_replace)
            return complain(EXIT_USAGE, "%s exists; --force replaces it", file->path);
    } else {
        existing.st_mode = umask(0);
        umask(existing.st_mode);
        existing.st_mode = 0666 & ~existing.st_mode;
    }
    snprintf(draft, sizeof draft, "%s.part-XXXXXX", file->path);
    int descriptor = mkstemp(draft);
    file->stream = descriptor < 0 ? nullptr : fdopen(descriptor, "wb");
    if (!file->stream)
        return complain(EXIT_BAD_FILE, "cannot write %s: %m", file->path);
    fchmod(descriptor, existing.st_mode & 0777);
    for (size_t i = 0; i < COUNT(fatal); i++) {
        if (signal(fatal[i], remove_draft_and_die) == SIG_IGN) /* as under nohup */
            signal(fatal[i], SIG_IGN);
    }
    signal(SIGXFSZ, SIG_IGN); /* so that a size limit is an error like a full disk */
    return 0;
}

int safe_file_close(safe_file *file, int code)
{
    if (code == 0 &&
        (fflush(file->stream) != 0 || ferror(file->stream) || fsync(fileno(file->stream)) != 0))
        code = complain(EXIT_BAD_FILE, "cannot write %s: %m", file->path);
    if (fclose(file->stream) != 0 && code == 0)
        code = complain(EXIT_BAD_FILE, "cannot write %s: %m", file->path);
    if (code == 0 && renameat2(AT_FDCWD, draft, AT_FDCWD, file->path,
                               file->may_replace ? 0 : RENAME_NOREPLACE) != 0)
        code = complain(EXIT_BAD_FILE, "cannot create %s: %m", file->path);
    if (code != 0)
        unlink(draft);
    return code;
}
