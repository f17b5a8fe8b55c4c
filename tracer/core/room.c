/* Each process decides alone, from the free space and the number of ranks. So thousands of them need not agree on
 * anything, and cannot all spend the same last gigabyte. */
#include "core/room.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/quota.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

/* With three bytes free for each byte of trace, a job's traces take at most a quarter of the room that it has. */
#define FREE_BYTES_PER_TRACE_BYTE 3
/* Once half of the free space has gone, there may be many traced processes that we do not know of. */
#define UNKNOWN_SHARERS 1024
/* Nothing is recorded with less than this free, or less than a quarter of a smaller file system. */
#define RESERVE_BYTES (INT64_C(256) << 20)
#define ZFS_MAGIC 0x2fc12fc1
#define CALL_QUOTACTL_FD 443 /* from Linux 5.14, on every architecture */
#define QUOTA_BLOCK_BYTES 1024

static bool serves_one_host(const struct statfs *system) {
    static const uint32_t local[] = {EXT4_SUPER_MAGIC, 0x58465342 /* XFS */, BTRFS_SUPER_MAGIC, ZFS_MAGIC, TMPFS_MAGIC};
    for (size_t i = 0; i < GV_LENGTH(local); i++)
        if ((uint32_t)system->f_type == local[i]) return true;
    return false;
}

static bool read_quota(int directory, dev_t device, int kind, int id, struct dqblk *quota) {
    int command = QCMD((unsigned)Q_GETQUOTA, kind);
    if (!syscall(CALL_QUOTACTL_FD, directory, command, id, quota)) return true;
    char path[64];
    snprintf(path, sizeof path, "/dev/block/%u:%u", major(device), minor(device));
    return errno == ENOSYS && !quotactl(command, path, id, (void *)quota);
}

/* Past a soft limit, writes fail once the grace time is over. A limit of 0 is none. */
static void narrow(uint64_t *total, uint64_t *unused, uint64_t soft, uint64_t hard, uint64_t used) {
    uint64_t limit = soft && (!hard || soft < hard) ? soft : hard, left = limit > used ? limit - used : 0;
    if (limit && (!*total || left < *unused)) *total = limit, *unused = left;
}

/* Makes the file system look as small as the user's and the group's quotas leave it. A project's quota shows by itself. */
static void count_quotas(const char *path, struct statfs *system, uint64_t block_bytes) {
    struct stat status;
    int directory = open(path, O_PATH | O_CLOEXEC);
    if (directory < 0) return;
    for (int kind = USRQUOTA; kind <= GRPQUOTA && !fstat(directory, &status); kind++) {
        struct dqblk quota;
        int id = kind == USRQUOTA ? geteuid() : status.st_mode & S_ISGID ? status.st_gid : getegid();
        if (!read_quota(directory, status.st_dev, kind, id, &quota)) continue;
        double scale = (double)QUOTA_BLOCK_BYTES / block_bytes;
        narrow(&system->f_blocks, &system->f_bavail, quota.dqb_bsoftlimit * scale, quota.dqb_bhardlimit * scale, quota.dqb_curspace / block_bytes);
        narrow(&system->f_files, &system->f_ffree, quota.dqb_isoftlimit, quota.dqb_ihardlimit, quota.dqb_curinodes);
    }
    close(directory);
}

int64_t gv_allowed_bytes(const struct gv_identity *identity, int32_t size, bool own_cap) {
    static int64_t first_free_bytes;
    struct statfs system;
    if (statfs(identity->directory, &system) || !system.f_blocks) return INT64_MAX;
    double block_bytes = system.f_frsize ? system.f_frsize : system.f_bsize, largest = INT64_MAX / 2;
    count_quotas(identity->directory, &system, gv_most(block_bytes, 1));
    int64_t free_bytes = system.f_bavail * block_bytes < largest ? system.f_bavail * block_bytes : largest;
    if (!first_free_bytes) first_free_bytes = free_bytes;
    int64_t sharers = gv_most(identity->local_size && serves_one_host(&system) ? identity->local_size : size, 1);
    if (free_bytes < RESERVE_BYTES && system.f_bavail < system.f_blocks / 4) return 0;
    if (system.f_files && system.f_ffree < (uint64_t)sharers * FREE_BYTES_PER_TRACE_BYTE) return 0;
    if (own_cap) sharers = 1;
    if (free_bytes < first_free_bytes / 2) sharers = gv_most(sharers, UNKNOWN_SHARERS);
    return free_bytes / (FREE_BYTES_PER_TRACE_BYTE * sharers);
}
